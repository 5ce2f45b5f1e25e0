use cufault_conformance::*;

/// Attributes of an address, each read into a zeroed word.
fn attributes<const COUNT: usize>(
    mut which: [CUpointer_attribute; COUNT],
    at: u64,
) -> [u64; COUNT] {
    let mut values = [0u64; COUNT];
    let mut outs = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
    ok!(cuPointerGetAttributes(COUNT as u32, which.as_mut_ptr(), outs.as_mut_ptr(), at));
    values
}

cases! {
    fn allocations_are_aligned_and_checked() {
        let (gpu, memory) = (Gpu::open(), upload(&[0; 25]));
        same!(memory % 256, 0);
        let (mut base, mut size) = (0, 0);
        ok!(cuMemGetAddressRange_v2(&mut base, &mut size, memory + 99));
        same!((base, size), (memory, 100));
        same!(get!(cuMemAllocPitch_v2(&mut 0, _, 100, 3, 4)), 512);
        answers! {
            cuMemAlloc_v2(_, 0) => 1,
            cuMemAlloc_v2(null_mut(), 4) => 1,
            cuMemAlloc_v2(_, 2 * get!(cuDeviceTotalMem_v2(_, 0))) => 2,
            cuMemHostAlloc(_, 0, 0) => 0,
            cuMemFree_v2(memory + 4) => 1,
            cuMemFree_v2(gpu.word().device()) => 1,
            cuMemFreeHost(memory as _) => 1,
            cuMemFreeHost(null_mut()) => 0,
            cuMemFree_v2(memory) => 0,
            cuMemFree_v2(memory) => 1,
            cuMemGetAddressRange_v2(_, _, memory) => 500,
        }
    }

    fn registered_memory_is_reached_by_the_device() {
        let (gpu, mut words) = (Gpu::open(), vec![0u32; 4096]);
        let host = words.as_mut_ptr().cast();
        answers!(cuMemHostGetDevicePointer_v2(_, host, 0) => 1, cuMemHostUnregister(host) => 713);
        ok!(cuMemHostRegister_v2(host, 4 * 4096, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
        answers!(cuMemHostRegister_v2(host, 64, 0) => 712, cuMemFreeHost(host) => 1);
        let device = get!(cuMemHostGetDevicePointer_v2(_, host, 0));
        gpu.launch(kernels::FILL, LEGACY, &[device, 5, 2]);
        ok!(cuCtxSynchronize());
        same!(words[..3], [5, 5, 0]);
        same!(get!(cuMemHostGetFlags(_, host)), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        answers!(cuMemHostUnregister(host) => 0, cuMemHostUnregister(host) => 713);
    }

    fn the_driver_knows_whose_an_address_is() {
        let (gpu, stream, pageable) = (Gpu::open(), stream(), [0u8; 4]);
        let (context, pool) = (gpu.context as u64, get!(cuDeviceGetDefaultMemPool(_, 0)) as u64);
        let (device, host) = (upload(&[0; 4]), gpu.word().device());
        let pooled = get!(cuMemAllocAsync(_, 16, stream));
        let mapped = map(get!(cuMemCreate(_, GRANULE, &physical(0), 0)));
        let which = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
            CU_POINTER_ATTRIBUTE_HOST_POINTER,
            CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        same!(attributes(which, device + 4), [2, context, device + 4, 0, 0, 0, 1, 0]);
        same!(attributes(which, host), [1, context, host, host, 0, 0, 0, 0]);
        same!(attributes(which, pooled), [2, 0, pooled, 0, pool, 0, 0, 0]);
        same!(attributes(which, mapped), [2, 0, mapped, 0, 0, 0, 0, 0]);
        let unknown = pageable.as_ptr() as u64;
        same!(attributes(which, unknown), [0, 0, 0, unknown, 0, 0, 0, -2i32 as u32 as u64]);
        let range = [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE];
        same!(attributes(range, device + 4), [device, 16]);
        same!(attributes(range, pooled + 4), [pooled, 16]);
        let out = gpu.word().host();
        answers!(cuPointerGetAttribute(out, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, unknown) => 1);
    }
}
