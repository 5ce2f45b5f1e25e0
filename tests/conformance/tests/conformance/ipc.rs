use cufault_conformance::*;

const BY_DESCRIPTOR: u32 = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
const LAZY: u32 = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;

fn shared_event() -> CUevent {
    get!(cuEventCreate(_, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING))
}

/// The importer's part: it finds 1 at `address`, and leaves 2.
fn answer(gpu: &Gpu, address: CUdeviceptr) {
    same!(download(address), [1]);
    gpu.launch(kernels::FILL, LEGACY, &[address, 2, 1]);
    ok!(cuCtxSynchronize());
}

cases! {
    fn a_process_cannot_open_its_own_handles() {
        let (_gpu, memory) = (Gpu::open(), upload(&[0]));
        answers! {
            cuIpcGetEventHandle(_, event()) => 400,
            cuIpcOpenEventHandle(_, get!(cuIpcGetEventHandle(_, shared_event()))) => 201,
            cuIpcOpenMemHandle_v2(_, get!(cuIpcGetMemHandle(_, memory)), LAZY) => 201,
            cuIpcOpenMemHandle_v2(_, zeroed(), LAZY) => 1,
            cuIpcGetMemHandle(_, get!(cuMemAllocAsync(_, 64, LEGACY))) => 1,
            cuIpcCloseMemHandle(memory) => 1,
            cuMemPoolExportToShareableHandle(pinned(1).as_mut_ptr().cast(), get!(cuDeviceGetDefaultMemPool(_, 0)), BY_DESCRIPTOR, 0) => 1,
        }
    }

    fn memory_is_shared_by_handle() {
        let mut peer = Peer::start(|exporter| {
            let (gpu, handle) = (Gpu::open(), exporter.receive());
            let address = get!(cuIpcOpenMemHandle_v2(_, handle, LAZY));
            same!(get!(cuIpcOpenMemHandle_v2(_, handle, LAZY)), address);
            answers!(cuIpcGetMemHandle(_, address) => 1, cuIpcCloseMemHandle(address) => 0);
            answer(&gpu, address);
            gpu.waits(stream(), || cu!(cuIpcCloseMemHandle(address)));
            exporter.meet();
        });
        let (_gpu, memory) = (Gpu::open(), upload(&[1]));
        peer.send(get!(cuIpcGetMemHandle(_, memory)));
        peer.meet();
        same!(download(memory), [2]);
    }

    fn a_stale_memory_handle_is_refused_and_a_stale_event_handle_is_not() {
        let mut peer = Peer::start(|exporter| {
            let _gpu = Gpu::open();
            answers! {
                cuIpcOpenMemHandle_v2(_, exporter.receive(), LAZY) => 1,
                cuIpcOpenEventHandle(_, exporter.receive()) => 0,
            }
            exporter.meet();
        });
        let (_gpu, event) = (Gpu::open(), shared_event());
        let memory = get!(cuMemAlloc_v2(_, GRANULE));
        let handles = (get!(cuIpcGetMemHandle(_, memory)), get!(cuIpcGetEventHandle(_, event)));
        ok!(cuMemFree_v2(memory));
        ok!(cuEventDestroy_v2(event));
        peer.send(handles.0);
        peer.send(handles.1);
        peer.meet();
    }

    fn an_event_orders_work_across_processes() {
        let mut peer = Peer::start(|exporter| {
            let (gpu, stream) = (Gpu::open(), stream());
            let (memory, word) = (get!(cuIpcOpenMemHandle_v2(_, exporter.receive(), LAZY)), gpu.word());
            let event = get!(cuIpcOpenEventHandle(_, exporter.receive()));
            exporter.meet();
            exporter.meet();
            answers!(cuEventQuery(event) => 600, cuStreamWaitEvent(stream, event, 0) => 0);
            ok!(cuMemcpyDtoHAsync_v2(word.host(), memory, 4, stream));
            answers!(cuStreamQuery(stream) => 600);
            exporter.meet();
            answers!(cuStreamSynchronize(stream) => 0, cuEventSynchronize(event) => 0);
            same!(word.get(), 5);
            exporter.meet();
        });
        let (gpu, stream, memory, event) = (Gpu::open(), stream(), upload(&[0]), shared_event());
        peer.send(get!(cuIpcGetMemHandle(_, memory)));
        peer.send(get!(cuIpcGetEventHandle(_, event)));
        peer.meet();
        let hold = gpu.hold(stream);
        gpu.launch(kernels::FILL, stream, &[memory, 5, 1]);
        ok!(cuEventRecord(event, stream));
        peer.meet();
        peer.meet();
        drop(hold);
        peer.meet();
    }

    fn a_pool_is_shared_by_descriptor() {
        let mut peer = Peer::start(|exporter| {
            let gpu = Gpu::open();
            let pool = get!(cuMemPoolImportFromShareableHandle(_, exporter.receive_descriptor(), BY_DESCRIPTOR, 0));
            let address = get!(cuMemPoolImportPointer(_, pool, &mut exporter.receive()));
            answer(&gpu, address);
            answers! {
                cuMemAllocFromPoolAsync(_, 64, pool, LEGACY) => 1,
                cuMemPoolExportToShareableHandle(gpu.word().host(), pool, BY_DESCRIPTOR, 0) => 1,
                cuMemPoolExportPointer(_, address) => 1,
                cuMemFreeAsync(address, LEGACY) => 0,
                cuCtxSynchronize() => 0,
                cuMemPoolDestroy(pool) => 0,
            }
            exporter.meet();
        });
        let gpu = Gpu::open();
        let (pool, descriptor) = (get!(cuMemPoolCreate(_, &pool_properties(BY_DESCRIPTOR))), gpu.word());
        let [_, block] = [(); 2].map(|()| get!(cuMemAllocFromPoolAsync(_, 64, pool, LEGACY)));
        gpu.launch(kernels::FILL, LEGACY, &[block, 1, 1]);
        ok!(cuCtxSynchronize());
        ok!(cuMemPoolExportToShareableHandle(descriptor.host(), pool, BY_DESCRIPTOR, 0));
        peer.send_descriptor(descriptor.get() as i32);
        peer.send(get!(cuMemPoolExportPointer(_, block)));
        peer.meet();
        same!(download(block), [2]);
        ok!(cuMemFreeAsync(block, LEGACY));
        ok!(cuCtxSynchronize());
        answers!(cuMemPoolExportPointer(_, block) => 1);
    }

    fn physical_memory_is_shared_by_descriptor() {
        let mut peer = Peer::start(|exporter| {
            let gpu = Gpu::open();
            answer(&gpu, map(get!(cuMemImportFromShareableHandle(_, exporter.receive_descriptor(), BY_DESCRIPTOR))));
            exporter.meet();
        });
        let gpu = Gpu::open();
        let handle = get!(cuMemCreate(_, GRANULE, &physical(BY_DESCRIPTOR), 0));
        let (address, descriptor) = (map(handle), gpu.word());
        gpu.launch(kernels::FILL, LEGACY, &[address, 1, 1]);
        ok!(cuCtxSynchronize());
        ok!(cuMemExportToShareableHandle(descriptor.host(), handle, BY_DESCRIPTOR, 0));
        peer.send_descriptor(descriptor.get() as i32);
        peer.meet();
        same!(download(address), [2]);
    }
}
