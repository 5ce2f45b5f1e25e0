//! One list of calls, made in each state in which the driver refuses some.

use cufault_conformance::*;

/// What the calls are made on.
#[derive(Clone, Copy)]
struct Objects {
    context: CUcontext,
    stream: CUstream,
    event: CUevent,
    memory: CUdeviceptr,
    pooled: CUdeviceptr,
    pinned: *mut std::ffi::c_void,
    pageable: *mut std::ffi::c_void,
    pool: CUmemoryPool,
    physical: CUmemGenericAllocationHandle,
    mapped: CUdeviceptr,
    module: CUmodule,
    sleep: CUfunction,
    library: CUlibrary,
    kernel: CUkernel,
    graph: CUgraph,
    node: CUgraphNode,
    exec: CUgraphExec,
}

impl Objects {
    fn new(gpu: &Gpu) -> Self {
        let (stream, event, module, library) = (stream(), event(), load_module(), load_library());
        let (graph, [node]) = chain([recording(event)]);
        let handle = get!(cuMemCreate(_, GRANULE, &physical(CU_MEM_HANDLE_TYPE_NONE), 0));
        let objects = Self {
            context: gpu.context,
            stream,
            event,
            memory: upload(&[0; 16]),
            pooled: get!(cuMemAllocAsync(_, 64, stream)),
            pinned: pinned(16).as_mut_ptr().cast(),
            pageable: vec![0u8; 4096].leak().as_mut_ptr().cast(),
            pool: get!(cuMemPoolCreate(_, &pool_properties(CU_MEM_HANDLE_TYPE_NONE))),
            physical: handle,
            mapped: map(handle),
            module,
            sleep: get!(cuModuleGetFunction(_, module, kernels::SLEEP.as_ptr())),
            library,
            kernel: get!(cuLibraryGetKernel(_, library, kernels::SLEEP.as_ptr())),
            graph,
            node,
            exec: instantiate(graph),
        };
        ok!(cuEventRecord(event, stream));
        ok!(cuCtxSynchronize());
        objects
    }
}

struct Row {
    name: &'static str,
    call: fn(Objects) -> CUresult,
    without_context: CUresult,
    after_a_fault: CUresult,
    /// A failure also invalidates the capture.
    beside_a_capture: CUresult,
}

macro_rules! rows {
    (|$objects:ident| $($name:ident($($arguments:tt)*) => $alone:literal $dead:literal $beside:literal;)*) => {
        [$(Row {
            name: stringify!($name($($arguments)*)),
            call: |#[allow(unused_variables)] $objects| cu!($name($($arguments)*)),
            without_context: $alone,
            after_a_fault: $dead,
            beside_a_capture: $beside,
        }),*]
    };
}

extern "C" fn nothing(_: *mut std::ffi::c_void) {}

/// The codes: with no current context, after an illegal address, and during a global capture.
const ROWS: &[Row] = &rows! { |o|
    cuDeviceGet(_, 0) => 0 0 0;
    cuDeviceGetCount(_) => 0 0 0;
    cuDeviceGetAttribute(_, CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0) => 0 0 0;
    cuDeviceGetUuid_v2(_, 0) => 0 0 0;
    cuDeviceTotalMem_v2(_, 0) => 0 0 0;
    cuDevicePrimaryCtxGetState(0, _, _) => 0 0 0;
    cuDevicePrimaryCtxRetain(_, 0) => 0 0 0;
    cuDeviceGetDefaultMemPool(_, 0) => 0 0 0;
    cuDeviceGetMemPool(_, 0) => 0 0 0;
    cuCtxGetCurrent(_) => 0 0 0;
    cuCtxGetDevice(_) => 201 0 0;
    cuCtxGetFlags(_) => 201 0 0;
    cuCtxGetId(o.context, _) => 0 0 0;
    cuCtxGetApiVersion(o.context, _) => 0 0 0;
    cuCtxGetLimit(_, CU_LIMIT_STACK_SIZE) => 201 700 0;
    cuCtxGetStreamPriorityRange(_, _) => 201 700 0;
    cuCtxSynchronize() => 201 700 900;
    cuCtxSynchronize_v2(o.context) => 0 700 900;
    cuStreamCreate(_, 0) => 201 700 0;
    cuStreamQuery(o.stream) => 0 700 900;
    cuStreamQuery(LEGACY) => 201 700 900;
    cuStreamSynchronize(o.stream) => 0 700 900;
    cuStreamSynchronize(null_mut()) => 201 700 900;
    cuStreamGetId(o.stream, _) => 0 700 0;
    cuStreamGetId(LEGACY, _) => 201 700 0;
    cuStreamGetFlags(o.stream, _) => 0 700 0;
    cuStreamGetCtx(o.stream, _) => 0 700 0;
    cuStreamGetCtx(LEGACY, _) => 201 700 0;
    cuStreamIsCapturing(o.stream, _) => 0 700 0;
    cuStreamIsCapturing(LEGACY, _) => 201 700 0;
    cuStreamWaitEvent(o.stream, o.event, 0) => 0 700 0;
    cuStreamWriteValue32_v2(o.stream, o.memory, 0, 0) => 0 700 0;
    cuStreamWaitValue32_v2(o.stream, o.memory, 0, 0) => 0 700 0;
    cuLaunchHostFunc(o.stream, Some(nothing), null_mut()) => 0 700 0;
    cuThreadExchangeStreamCaptureMode(_) => 0 0 0;
    cuEventCreate(_, 0) => 201 700 0;
    cuEventSynchronize(o.event) => 0 700 900;
    cuEventQuery(o.event) => 0 700 900;
    cuEventElapsedTime_v2(_, o.event, o.event) => 0 700 0;
    cuEventRecord(o.event, o.stream) => 0 700 0;
    cuMemGetInfo_v2(_, _) => 201 700 0;
    cuMemAlloc_v2(_, 64) => 201 700 900;
    cuMemHostAlloc(_, 64, 0) => 201 700 900;
    cuMemHostRegister_v2(o.pageable, 4096, 0) => 201 700 900;
    cuMemHostGetDevicePointer_v2(_, o.pinned, 0) => 201 700 0;
    cuMemGetAddressRange_v2(_, _, o.memory) => 201 700 0;
    cuPointerGetAttribute(o.pinned, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, o.memory) => 0 0 0;
    cuMemcpyDtoH_v2(o.pinned, o.memory, 4) => 201 700 0;
    cuMemcpyDtoHAsync_v2(o.pinned, o.memory, 4, o.stream) => 0 700 0;
    cuMemsetD8_v2(o.memory, 0, 4) => 201 700 0;
    cuMemsetD8Async(o.memory, 0, 4, o.stream) => 0 700 0;
    cuIpcGetMemHandle(_, o.memory) => 201 700 0;
    cuMemAllocAsync(_, 64, o.stream) => 0 700 900;
    cuMemPoolCreate(_, &pool_properties(0)) => 0 0 900;
    cuMemPoolTrimTo(o.pool, 0) => 0 0 900;
    cuMemAddressReserve(_, GRANULE, 0, 0, 0) => 0 0 0;
    cuMemCreate(_, GRANULE, &physical(0), 0) => 0 0 0;
    cuMemSetAccess(o.mapped, GRANULE, &read_write(), 1) => 0 0 0;
    cuModuleLoadData(_, kernels::PTX.as_ptr().cast()) => 201 700 0;
    cuModuleGetFunction(_, o.module, kernels::SLEEP.as_ptr()) => 0 700 0;
    cuFuncGetName(_, o.sleep) => 0 700 0;
    cuFuncIsLoaded(_, o.sleep) => 0 700 0;
    cuFuncGetAttribute(_, CU_FUNC_ATTRIBUTE_NUM_REGS, o.sleep) => 0 700 0;
    cuKernelGetName(_, o.kernel) => 0 0 0;
    cuKernelGetFunction(_, o.kernel) => 201 700 0;
    cuLaunchKernel(o.sleep, 1, 1, 1, 1, 1, 1, 0, o.stream, pointers(&[0]).as_mut_ptr(), null_mut()) => 0 700 0;
    cuGraphCreate(_, 0) => 0 0 0;
    cuGraphAddEmptyNode(_, o.graph, null(), 0) => 0 0 0;
    cuGraphNodeGetType(o.node, _) => 0 0 0;
    cuGraphInstantiateWithFlags(_, o.graph, 0) => 201 700 900;
    cuGraphLaunch(o.exec, o.stream) => 0 700 0;
    cuGraphExecDestroy(o.exec) => 0 0 900;
    cuGraphDestroy(o.graph) => 0 0 0;
    cuLibraryUnload(o.library) => 0 0 900;
    cuModuleUnload(o.module) => 0 700 900;
    cuMemUnmap(o.mapped, GRANULE) => 0 0 0;
    cuMemRelease(o.physical) => 0 0 0;
    cuMemPoolDestroy(o.pool) => 0 0 900;
    cuMemFreeAsync(o.pooled, o.stream) => 0 700 900;
    cuMemFreeHost(o.pinned) => 0 700 900;
    cuMemFree_v2(o.memory) => 0 700 900;
    cuEventDestroy_v2(o.event) => 0 700 0;
    cuStreamDestroy_v2(o.stream) => 0 700 0;
};

fn check(objects: Objects, wanted: fn(&Row) -> CUresult) {
    for row in ROWS {
        same!((row.call)(objects), wanted(row), "{}", row.name);
    }
}

/// The real driver may look at a handle before it sees that it is not started.
fn without_objects() -> impl Iterator<Item = &'static Row> {
    ROWS.iter().filter(|row| !row.name.contains("o."))
}

/// Kills the context with `kernel`, and gives the code that it dies with.
fn die(gpu: &Gpu, kernel: &std::ffi::CStr, arguments: &[u64]) -> CUresult {
    gpu.launch(kernel, LEGACY, arguments);
    cu!(cuCtxSynchronize())
}

cases! {
    fn before_init() {
        for row in without_objects() {
            same!((row.call)(zeroed()), 3, "{}", row.name);
        }
        answers!(cuDriverGetVersion(_) => 0, cuGetErrorName(1, _) => 0, cuInit(1) => 1);
    }

    #[allow(unsafe_code)]
    fn in_a_child_forked_after_init() {
        let objects = Objects::new(&Gpu::open());
        // SAFETY: the child only calls the driver, and leaves without running destructors.
        let status = unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(30);
                let served = without_objects().filter(|row| !row.name.starts_with("cuThread"));
                let served = served.filter(|row| (row.call)(objects) != 3);
                let served = served.inspect(|row| eprintln!("{} did not give 3", row.name)).count();
                libc::_exit(served as i32 + i32::from(cu!(cuInit(0)) != 3));
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        same!(status, 0);
        ok!(cuStreamSynchronize(objects.stream));
    }

    fn with_no_current_context() {
        let objects = Objects::new(&Gpu::open());
        ok!(cuCtxSetCurrent(null_mut()));
        check(objects, |row| row.without_context);
    }

    fn beside_a_global_capture() {
        let objects = Objects::new(&Gpu::open());
        for row in ROWS {
            let stream = capturing();
            let codes = [(row.call)(objects), cu!(cuStreamEndCapture(stream, _))];
            let code = row.beside_a_capture;
            same!(codes, [code, if code == 0 { 0 } else { 901 }], "{}", row.name);
        }
    }

    fn beside_a_capture_in_relaxed_mode() {
        let objects = Objects::new(&Gpu::open());
        for row in ROWS {
            ok!(cuThreadExchangeStreamCaptureMode(&mut CU_STREAM_CAPTURE_MODE_RELAXED.clone()));
            ok!(cuCtxSynchronize());
            let stream = capturing();
            let codes = [(row.call)(objects), cu!(cuStreamEndCapture(stream, _))];
            let wanted = if row.name.starts_with("cuCtxSynchronize") { [900, 901] } else { [0, 0] };
            same!(codes, wanted, "{}", row.name);
        }
    }

    fn after_an_illegal_address() {
        let gpu = Gpu::open();
        let objects = Objects::new(&gpu);
        same!(die(&gpu, kernels::FILL, &[8, 0, 1]), 700);
        check(objects, |row| row.after_a_fault);
        answers!(cuInit(0) => 0, cuGetErrorName(700, _) => 0, cuCtxSetCurrent(gpu.context) => 0);
    }

    fn a_dead_primary_context_stays_dead() {
        let gpu = Gpu::open();
        same!(die(&gpu, kernels::FILL, &[8, 0, 1]), 700);
        answers! {
            cuDevicePrimaryCtxRelease_v2(0) => 0,
            cuDevicePrimaryCtxRetain(_, 0) => 700,
            cuMemAlloc_v2(_, 64) => 709,
            cuCtxCreate_v2(_, 0, 0) => 700,
        }
    }

    fn a_trap_kills_the_context_and_drops_its_later_work() {
        let gpu = Gpu::open();
        let (stream, stored, trap) = (stream(), gpu.word(), gpu.function(kernels::TRAP));
        let hold = gpu.hold(stream);
        same!(launch(trap, stream, &[]), 0);
        gpu.store(stream, stored, 1);
        drop(hold);
        answers!(cuStreamSynchronize(stream) => 719, cuMemAlloc_v2(_, 64) => 719, cuCtxSynchronize() => 719);
        same!(stored.get(), 0);
    }

    fn a_failed_assertion_kills_the_context() {
        same!(die(&Gpu::open(), kernels::FAIL_ASSERT, &[]), 710);
        answers!(cuMemAlloc_v2(_, 64) => 710);
    }
}
