use std::ffi::c_void;

use cufault_conformance::*;

cases! {
    fn fill_and_add_compute() {
        let (gpu, left, right) = (Gpu::open(), upload(&[1, 2, u32::MAX]), upload(&[0; 3]));
        gpu.launch(kernels::FILL, LEGACY, &[right, 10, 3]);
        gpu.launch(kernels::ADD, LEGACY, &[left, left, right, 3]);
        same!(download(left), [11, 12, 9]);
    }

    fn every_form_of_launch_copies_its_arguments() {
        let (gpu, stream, memory) = (Gpu::open(), stream(), upload(&[0; 3]));
        let (fill, hold) = (gpu.function(kernels::FILL), gpu.hold(stream));
        let (mut buffer, mut size) = ([memory, 1, 1], 24usize);
        let mut extra: [*mut c_void; 5] = [
            CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as _,
            buffer.as_mut_ptr().cast(),
            CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as _,
            (&raw mut size).cast(),
            CU_LAUNCH_PARAM_END_AS_INT as _,
        ];
        ok!(cuLaunchKernel(fill, 2, 2, 1, 8, 2, 1, 0, stream, null_mut(), extra.as_mut_ptr()));
        let mut config = CUlaunchConfig { hStream: stream, ..zeroed() };
        (config.gridDimX, config.gridDimY, config.gridDimZ) = (1, 1, 1);
        (config.blockDimX, config.blockDimY, config.blockDimZ) = (1, 1, 1);
        buffer = [memory + 4, 2, 1];
        ok!(cuLaunchKernelEx(&config, fill, pointers(&buffer).as_mut_ptr(), null_mut()));
        drop(hold);
        buffer = [memory + 8, 3, 1];
        ok!(cuLaunchCooperativeKernel(fill, 1, 1, 1, 1, 1, 1, 0, stream, pointers(&buffer).as_mut_ptr()));
        same!(download(memory), [1, 2, 3]);
    }

    fn bad_launches_and_images_are_refused() {
        let gpu = Gpu::open();
        let (sleep, mut list) = (gpu.function(kernels::SLEEP), pointers(&[0]));
        let (list, none) = (list.as_mut_ptr(), null_mut());
        answers! {
            cuLaunchKernel(sleep, 0, 1, 1, 1, 1, 1, 0, LEGACY, list, none) => 1,
            cuLaunchKernel(sleep, 1, 1, 1, 64, 32, 1, 0, LEGACY, list, none) => 1,
            cuLaunchKernel(sleep, 1, 1, 1, 1, 1, 1, 1 << 20, LEGACY, list, none) => 1,
            cuLaunchKernel(sleep, 1, 1, 1, 1, 1, 1, 0, LEGACY, none, none) => 1,
            cuLaunchKernel(null_mut(), 1, 1, 1, 1, 1, 1, 0, LEGACY, list, none) => 400,
            cuModuleGetFunction(_, gpu.module, c"missing".as_ptr()) => 500,
            cuLibraryGetKernel(_, load_library(), c"missing".as_ptr()) => 500,
            cuModuleLoadData(_, c"This is neither PTX nor machine code.".as_ptr().cast()) => 200,
            cuModuleLoad(_, c"/nonexistent/module.ptx".as_ptr()) => 301,
            cuCtxSynchronize() => 0,
        }
    }

    fn a_function_describes_itself() {
        let gpu = Gpu::open();
        let (fill, mut size) = (gpu.function(kernels::FILL), 0);
        same!(text(get!(cuFuncGetName(_, fill))), "cufault_fill");
        same!(get!(cuFuncGetModule(_, fill)), gpu.module);
        same!((get!(cuFuncGetParamInfo(fill, 1, _, &mut size)), size), (8, 4));
        same!(get!(cuFuncGetAttribute(_, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, fill)), 1024);
        ok!(cuFuncSetAttribute(fill, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1024));
        same!(get!(cuFuncGetAttribute(_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, fill)), 1024);
        answers!(cuFuncGetParamInfo(fill, 3, _, _) => 1, cuKernelGetName(_, fill.cast()) => 400);
    }

    fn a_kernel_describes_itself_and_is_launched_like_a_function() {
        let (gpu, library) = (Gpu::open(), load_library());
        let (fill, word) = (get!(cuLibraryGetKernel(_, library, kernels::FILL.as_ptr())), gpu.word());
        same!(text(get!(cuKernelGetName(_, fill))), "cufault_fill");
        same!(get!(cuKernelGetLibrary(_, fill)), library);
        same!(get!(cuLibraryGetKernelCount(_, library)), 6);
        answers!(cuFuncGetName(_, fill.cast()) => 400, cuFuncIsLoaded(_, fill.cast()) => 400);
        answers!(cuFuncGetAttribute(_, CU_FUNC_ATTRIBUTE_NUM_REGS, fill.cast()) => 400);
        same!(launch(fill.cast(), LEGACY, &[word.device(), 8, 1]), 0);
        ok!(cuCtxSynchronize());
        same!(word.get(), 8);
        let module = get!(cuLibraryGetModule(_, library));
        same!(get!(cuKernelGetFunction(_, fill)), get!(cuModuleGetFunction(_, module, kernels::FILL.as_ptr())));
        answers!(cuModuleUnload(module) => 800);
    }

    fn enumerated_functions_load_on_demand() {
        let (gpu, busy, module, mut all) = (Gpu::open(), stream(), load_module(), [null_mut(); 6]);
        same!(get!(cuModuleGetLoadingMode(_)), CU_MODULE_LAZY_LOADING);
        same!(get!(cuModuleGetFunctionCount(_, module)), 6);
        ok!(cuModuleEnumerateFunctions(all.as_mut_ptr(), 6, module));
        let named = |name| *all.iter().find(|&&it| text(get!(cuFuncGetName(_, it))) == name).unwrap();
        let (sleep, fill, idle) = (named("cufault_sleep"), named("cufault_fill"), stream());
        let states = || [sleep, fill].map(|function| get!(cuFuncIsLoaded(_, function)));
        same!(states(), [CU_FUNCTION_LOADING_STATE_UNLOADED; 2]);
        gpu.returns(busy, || cu!(cuFuncLoad(sleep)));
        gpu.returns(busy, || launch(fill, idle, &[0; 3]));
        same!(states(), [CU_FUNCTION_LOADING_STATE_LOADED; 2]);
    }
}
