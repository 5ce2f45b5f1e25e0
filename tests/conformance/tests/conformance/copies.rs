use cufault_conformance::*;

cases! {
    fn bytes_go_round_in_every_direction() {
        let (_gpu, stream, host) = (Gpu::open(), stream(), pinned(4));
        let (first, second) = (upload(&[1, 2, 3, 4]), upload(&[0; 4]));
        ok!(cuMemcpyDtoDAsync_v2(second, first + 4, 12, stream));
        ok!(cuMemcpyDtoHAsync_v2(host.as_mut_ptr().cast(), second, 16, stream));
        ok!(cuMemcpyAsync(first, host.as_ptr() as u64, 16, stream));
        same!(download(first), [2, 3, 4, 0]);
        same!(*host, [2, 3, 4, 0]);
        ok!(cuMemcpy(second, [9u32].as_ptr() as u64, 4));
        same!(download(second), [9, 3]);
    }

    fn pageable_memory_is_read_during_the_call_and_pinned_memory_in_its_turn() {
        let (gpu, stream, device) = (Gpu::open(), stream(), upload(&[0; 2]));
        let (hold, pinned, mut pageable) = (gpu.hold(stream), gpu.word(), vec![1u32]);
        pinned.set(1);
        ok!(cuMemcpyHtoDAsync_v2(device, pageable.as_ptr().cast(), 4, stream));
        ok!(cuMemcpyHtoDAsync_v2(device + 4, pinned.host(), 4, stream));
        pageable[0] = 2;
        pinned.set(2);
        drop(hold);
        same!(download(device), [1, 2]);
    }

    fn a_large_copy_is_whole() {
        let (_gpu, stream, words) = (Gpu::open(), stream(), pinned(3 << 20));
        let (size, device) = (size_of_val(words), get!(cuMemAlloc_v2(_, size_of_val(words))));
        ok!(cuMemsetD32Async(device, 0x0102_0304, words.len(), stream));
        ok!(cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), device, size, stream));
        ok!(cuStreamSynchronize(stream));
        assert!(*words == *vec![0x0102_0304; words.len()]);
    }

    fn a_rectangle_is_copied_row_by_row() {
        let (_gpu, source, target) = (Gpu::open(), upload(&[1, 2, 3, 4, 5, 6, 7, 8, 9]), upload(&[0; 4]));
        let mut copy: CUDA_MEMCPY2D = zeroed();
        (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = (CU_MEMORYTYPE_DEVICE, source, 12);
        (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = (CU_MEMORYTYPE_DEVICE, target, 8);
        (copy.srcXInBytes, copy.srcY, copy.WidthInBytes, copy.Height) = (4, 1, 8, 2);
        ok!(cuMemcpy2DUnaligned_v2(&copy));
        same!(download(target), [5, 6, 8, 9]);
        answers!(cuMemcpy2DAsync_v2(&CUDA_MEMCPY2D { dstPitch: 4, ..copy }, LEGACY) => 1);
    }

    fn a_batch_makes_each_copy() {
        let (_gpu, stream, memory) = (Gpu::open(), stream(), upload(&[1, 2, 0, 0]));
        let (mut to, mut from, mut sizes) = ([memory + 12, memory + 8], [memory, memory + 4], [4, 4]);
        let mut order = CUmemcpyAttributes { srcAccessOrder: CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, ..zeroed() };
        let (to, from, sizes) = (to.as_mut_ptr(), from.as_mut_ptr(), sizes.as_mut_ptr());
        answers! {
            cuMemcpyBatchAsync_v2(to, from, sizes, 2, &mut order, &mut 0, 1, null_mut()) => 1,
            cuMemcpyBatchAsync_v2(to, from, sizes, 2, &mut order, &mut 0, 1, stream) => 0,
        }
        same!(download(memory), [1, 2, 2, 1]);
    }

    fn memsets_repeat_their_element() {
        let (_gpu, memory) = (Gpu::open(), upload(&[0; 8]));
        ok!(cuMemsetD8_v2(memory + 1, 0xAB, 2));
        ok!(cuMemsetD16_v2(memory + 4, 0x1234, 3));
        ok!(cuMemsetD2D32_v2(memory + 16, 8, 7, 1, 2));
        same!(download(memory), [0x00AB_AB00, 0x1234_1234, 0x1234, 0, 7, 0, 7, 0]);
    }

    fn what_does_not_fit_is_refused_and_harms_nothing() {
        let (gpu, memory, freed) = (Gpu::open(), upload(&[0; 4]), upload(&[0; 4]));
        let host = gpu.word().host();
        ok!(cuMemFree_v2(freed));
        answers! {
            cuMemcpyDtoH_v2(host, memory, 20) => 1,
            cuMemcpyDtoH_v2(host, freed, 4) => 1,
            cuMemcpyDtoH_v2(null_mut(), memory, 4) => 1,
            cuMemcpyHtoD_v2(0, host, 4) => 1,
            cuMemcpyHtoD_v2(0, null(), 0) => 0,
            cuMemsetD32_v2(memory + 2, 0, 1) => 1,
            cuMemsetD32_v2(memory, 0, 5) => 1,
            cuMemsetD8_v2(0, 0, 0) => 0,
            cuCtxSynchronize() => 0,
        }
    }
}
