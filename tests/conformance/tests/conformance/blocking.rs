//! Which calls wait for a kernel that runs on a non-blocking stream.

use cufault_conformance::*;

cases! {
    fn frees_wait_and_allocations_do_not() {
        let (gpu, busy) = (Gpu::open(), stream());
        let (mut device, mut host, mut pageable) = (0, null_mut(), vec![0u8; 4096]);
        gpu.returns(busy, || cu!(cuMemAlloc_v2(&mut device, 1 << 20)));
        gpu.waits(busy, || cu!(cuMemFree_v2(device)));
        gpu.returns(busy, || cu!(cuMemFree_v2(0)));
        gpu.returns(busy, || cu!(cuMemHostAlloc(&mut host, 4096, 0)));
        gpu.waits(busy, || cu!(cuMemFreeHost(host)));
        gpu.returns(busy, || cu!(cuMemHostRegister_v2(pageable.as_mut_ptr().cast(), 4096, 0)));
        gpu.waits(busy, || cu!(cuMemHostUnregister(pageable.as_mut_ptr().cast())));
    }

    fn pools_never_wait() {
        let (gpu, busy, mut block) = (Gpu::open(), stream(), 0);
        gpu.returns(busy, || cu!(cuMemAllocAsync(&mut block, 1 << 20, busy)));
        gpu.returns(busy, || cu!(cuMemFreeAsync(block, busy)));
        block = get!(cuMemAllocAsync(_, 1 << 20, busy));
        gpu.returns(busy, || cu!(cuMemFree_v2(block)));
        let pool = get!(cuMemPoolCreate(_, &pool_properties(CU_MEM_HANDLE_TYPE_NONE)));
        ok!(cuMemFreeAsync(get!(cuMemAllocFromPoolAsync(_, 64, pool, busy)), busy));
        gpu.returns(busy, || cu!(cuMemPoolTrimTo(pool, 0)));
        gpu.returns(busy, || cu!(cuMemPoolDestroy(pool)));
    }

    fn virtual_memory_calls_never_wait() {
        let (gpu, busy, mut address, mut handle) = (Gpu::open(), stream(), 0, 0);
        gpu.returns(busy, || cu!(cuMemAddressReserve(&mut address, GRANULE, 0, 0, 0)));
        gpu.returns(busy, || cu!(cuMemCreate(&mut handle, GRANULE, &physical(0), 0)));
        gpu.returns(busy, || cu!(cuMemMap(address, GRANULE, 0, handle, 0)));
        gpu.returns(busy, || cu!(cuMemSetAccess(address, GRANULE, &read_write(), 1)));
        gpu.returns(busy, || cu!(cuMemUnmap(address, GRANULE)));
        gpu.returns(busy, || cu!(cuMemRelease(handle)));
        gpu.returns(busy, || cu!(cuMemAddressFree(address, GRANULE)));
    }

    fn asynchronous_copies_wait_only_for_pageable_memory() {
        let (gpu, busy, mut pageable) = (Gpu::open(), stream(), vec![0u8; 32 << 20]);
        let (pageable, size) = (pageable.as_mut_ptr().cast(), pageable.len());
        let (device, host) = (get!(cuMemAlloc_v2(_, size)), gpu.word().host());
        gpu.waits(busy, || cu!(cuMemcpyDtoHAsync_v2(pageable, device, 4, busy)));
        gpu.returns(busy, || cu!(cuMemcpyDtoHAsync_v2(host, device, 4, busy)));
        gpu.returns(busy, || cu!(cuMemcpyHtoDAsync_v2(device, host, 4, busy)));
        gpu.returns(busy, || cu!(cuMemcpyHtoDAsync_v2(device, pageable, 4, busy)));
        gpu.waits(busy, || cu!(cuMemcpyHtoDAsync_v2(device, pageable, size, busy)));
        gpu.returns(busy, || cu!(cuMemcpyDtoH_v2(pageable, device, 4)));
        gpu.waits(busy, || cu!(cuMemcpyAsync(pageable as u64, host as u64, 4, busy)));
        gpu.waits(busy, || cu!(cuMemcpyAsync(gpu.word().device(), host as u64, 4, busy)));
    }

    fn plain_copies_and_memsets_wait_where_the_host_could_tell() {
        let (gpu, mut pageable) = (Gpu::open(), [0u8; 4]);
        let (device, word, pageable) = (upload(&[0; 2]), gpu.word(), pageable.as_mut_ptr().cast());
        gpu.waits(LEGACY, || cu!(cuMemcpyDtoH_v2(word.host(), device, 4)));
        gpu.waits(LEGACY, || cu!(cuMemcpyHtoD_v2(device, word.host(), 4)));
        gpu.waits(LEGACY, || cu!(cuMemcpyHtoD_v2(device, pageable, 4)));
        gpu.returns(LEGACY, || cu!(cuMemcpyDtoD_v2(device, device + 4, 4)));
        gpu.returns(LEGACY, || cu!(cuMemsetD32_v2(device, 0, 1)));
        gpu.waits(LEGACY, || cu!(cuMemsetD32_v2(word.device(), 0, 1)));
    }

    fn modules_wait_to_load_and_unload() {
        let (gpu, busy, idle) = (Gpu::open(), stream(), stream());
        let (mut module, mut sleep) = (null_mut(), null_mut());
        gpu.waits(busy, || cu!(cuModuleLoadData(&mut module, kernels::PTX.as_ptr().cast())));
        gpu.returns(busy, || cu!(cuModuleGetFunction(&mut sleep, module, kernels::SLEEP.as_ptr())));
        gpu.returns(busy, || launch(sleep, idle, &[0]));
        gpu.waits(busy, || cu!(cuModuleUnload(module)));
    }

    fn a_library_waits_at_its_first_launch() {
        let (gpu, busy, idle, mut library) = (Gpu::open(), stream(), stream(), null_mut());
        gpu.returns(busy, || {
            library = load_library();
            0
        });
        let (mut sleep, fill) = (null_mut(), get!(cuLibraryGetKernel(_, library, kernels::FILL.as_ptr())));
        gpu.returns(busy, || cu!(cuLibraryGetKernel(&mut sleep, library, kernels::SLEEP.as_ptr())));
        gpu.returns(busy, || cu!(cuKernelGetName(_, sleep)));
        gpu.waits(busy, || launch(sleep.cast(), idle, &[0]));
        gpu.returns(busy, || launch(sleep.cast(), idle, &[0]));
        gpu.returns(busy, || launch(fill.cast(), idle, &[0; 3]));
        gpu.waits(busy, || cu!(cuLibraryUnload(library)));
    }

    fn a_kernels_function_is_loaded_when_it_is_asked_for() {
        let (gpu, busy, idle, library) = (Gpu::open(), stream(), stream(), load_library());
        let kernel = |name: &std::ffi::CStr| get!(cuLibraryGetKernel(_, library, name.as_ptr()));
        let mut sleep = null_mut();
        gpu.waits(busy, || cu!(cuKernelGetFunction(&mut sleep, kernel(kernels::SLEEP))));
        same!(get!(cuFuncIsLoaded(_, sleep)), CU_FUNCTION_LOADING_STATE_LOADED);
        gpu.returns(busy, || cu!(cuFuncLoad(sleep)));
        gpu.returns(busy, || launch(sleep, idle, &[0]));
        gpu.returns(busy, || cu!(cuKernelGetFunction(_, kernel(kernels::FILL))));
    }

    fn streams_events_and_graphs_come_and_go_at_once() {
        let (gpu, busy, event, mut exec) = (Gpu::open(), stream(), event(), null_mut());
        let (graph, _) = chain([gpu.storing(CU_GRAPH_NODE_TYPE_KERNEL, gpu.word(), 1)]);
        gpu.returns(busy, || cu!(cuGraphInstantiateWithFlags(&mut exec, graph, 0)));
        gpu.returns(busy, || cu!(cuGraphLaunch(exec, busy)));
        gpu.returns(busy, || cu!(cuGraphLaunch(exec, busy)) | cu!(cuGraphExecDestroy(exec)));
        gpu.returns(busy, || cu!(cuEventRecord(event, busy)) | cu!(cuEventDestroy_v2(event)));
        gpu.returns(busy, || cu!(cuStreamCreate(_, 0)));
        gpu.returns(busy, || cu!(cuStreamDestroy_v2(busy)));
    }
}
