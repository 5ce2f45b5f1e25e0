use cufault_conformance::*;

fn granule() -> CUmemGenericAllocationHandle {
    get!(cuMemCreate(_, GRANULE, &physical(CU_MEM_HANDLE_TYPE_NONE), 0))
}

cases! {
    fn two_mappings_show_one_memory_which_outlives_its_handle() {
        let (gpu, handle) = (Gpu::open(), granule());
        let (first, second) = (map(handle), map(handle));
        same!(get!(cuMemRetainAllocationHandle(_, first as _)), handle);
        same!(get!(cuMemGetAllocationPropertiesFromHandle(_, handle)).location.type_, CU_MEM_LOCATION_TYPE_DEVICE);
        answers!(cuMemRelease(handle) => 0, cuMemRelease(handle) => 0);
        gpu.launch(kernels::FILL, LEGACY, &[first, 4, 1]);
        ok!(cuCtxSynchronize());
        ok!(cuMemUnmap(first, GRANULE));
        same!(download(second), [4]);
    }

    fn neighbouring_mappings_join_up() {
        let _gpu = Gpu::open();
        let start = get!(cuMemAddressReserve(_, 2 * GRANULE, 0, 0, 0));
        let seam = start + GRANULE as u64;
        ok!(cuMemMap(start, GRANULE, 0, granule(), 0));
        ok!(cuMemMap(seam, GRANULE, 0, granule(), 0));
        same!(get!(cuMemGetAccess(_, &on_device(), seam)), 0);
        ok!(cuMemSetAccess(start, 2 * GRANULE, &read_write(), 1));
        same!(get!(cuMemGetAccess(_, &on_device(), seam)), 3);
        ok!(cuMemsetD32_v2(seam - 4, 6, 2));
        same!(download(seam - 4), [6, 6]);
        answers!(cuMemUnmap(start, 2 * GRANULE) => 0, cuMemAddressFree(start, 2 * GRANULE) => 0);
    }

    fn sizes_and_places_are_checked() {
        let (_gpu, handle) = (Gpu::open(), granule());
        let address = map(handle);
        same!(get!(cuMemGetAllocationGranularity(_, &physical(0), CU_MEM_ALLOC_GRANULARITY_MINIMUM)), GRANULE);
        answers! {
            cuMemCreate(_, 4096, &physical(0), 0) => 1,
            cuMemAddressReserve(_, 0, 0, 0, 0) => 1,
            cuMemMap(address, GRANULE, 0, handle, 0) => 1,
            cuMemUnmap(address, 4096) => 1,
            cuMemAddressFree(address, GRANULE) => 1,
            cuMemFree_v2(address) => 1,
            cuMemUnmap(address, GRANULE) => 0,
            cuMemSetAccess(address, GRANULE, &read_write(), 1) => 1,
            cuMemsetD8_v2(address, 0, 1) => 1,
            cuMemAddressFree(address, GRANULE) => 0,
        }
    }

    fn queued_work_faults_on_what_was_unmapped_meanwhile() {
        let (gpu, stream, address) = (Gpu::open(), stream(), map(granule()));
        let hold = gpu.hold(stream);
        gpu.launch(kernels::FILL, stream, &[address, 1, 1]);
        ok!(cuMemUnmap(address, GRANULE));
        drop(hold);
        answers!(cuStreamSynchronize(stream) => 700);
    }
}
