use cufault_conformance::*;

cases! {
    fn one_that_was_never_recorded_is_done() {
        let (_gpu, stream, event) = (Gpu::open(), stream(), event());
        answers! {
            cuEventQuery(event) => 0,
            cuEventSynchronize(event) => 0,
            cuStreamWaitEvent(stream, event, 0) => 0,
            cuStreamSynchronize(stream) => 0,
        }
    }

    fn it_is_pending_until_the_work_before_its_latest_record_is_done() {
        let (gpu, busy, idle, event) = (Gpu::open(), stream(), stream(), event());
        let hold = gpu.hold(busy);
        ok!(cuEventRecord(event, busy));
        answers!(cuEventQuery(event) => 600, cuStreamQuery(busy) => 600);
        ok!(cuEventRecord(event, idle));
        answers!(cuEventSynchronize(event) => 0, cuStreamQuery(busy) => 600);
        ok!(cuEventRecord(event, busy));
        let _later = gpu.hold(busy);
        drop(hold);
        answers!(cuEventSynchronize(event) => 0, cuEventQuery(event) => 0, cuStreamQuery(busy) => 600);
    }

    fn a_wait_is_for_the_record_that_was_the_latest_then() {
        let (gpu, busy, waiter, idle, event) = (Gpu::open(), stream(), stream(), stream(), event());
        let (hold, word) = (gpu.hold(busy), gpu.word());
        gpu.store(busy, word, 1);
        ok!(cuEventRecord(event, busy));
        ok!(cuStreamWaitEvent(waiter, event, 0));
        gpu.store(waiter, word, 2);
        ok!(cuEventRecord(event, idle));
        answers!(cuEventSynchronize(event) => 0, cuEventDestroy_v2(event) => 0, cuStreamQuery(waiter) => 600);
        drop(hold);
        ok!(cuCtxSynchronize());
        same!(word.get(), 2);
    }

    fn elapsed_time_needs_two_finished_timing_events() {
        let (gpu, stream) = (Gpu::open(), stream());
        let [done, pending, never] = [event(), event(), event()];
        let untimed = get!(cuEventCreate(_, CU_EVENT_DISABLE_TIMING));
        ok!(cuEventRecord(done, stream));
        ok!(cuEventRecord(untimed, stream));
        ok!(cuStreamSynchronize(stream));
        let hold = gpu.hold(stream);
        gpu.launch(kernels::SLEEP, stream, &[20_000_000]);
        ok!(cuEventRecord(pending, stream));
        answers! {
            cuEventElapsedTime_v2(_, done, never) => 400,
            cuEventElapsedTime_v2(_, done, untimed) => 400,
            cuEventElapsedTime_v2(_, done, pending) => 600,
            cuEventElapsedTime_v2(_, never, pending) => 400,
            cuEventElapsedTime_v2(_, pending, never) => 400,
            cuEventElapsedTime(_, done, pending) => 600,
        }
        drop(hold);
        ok!(cuEventSynchronize(pending));
        let milliseconds = get!(cuEventElapsedTime_v2(_, done, pending));
        assert!(milliseconds > 19.0, "{milliseconds}");
        same!(get!(cuEventElapsedTime_v2(_, pending, done)), -milliseconds);
    }

    fn bad_arguments_are_refused() {
        let (_gpu, stream, event) = (Gpu::open(), stream(), event());
        answers! {
            cuEventCreate(null_mut(), 0) => 1,
            cuEventCreate(_, 1 << 20) => 1,
            cuEventCreate(_, CU_EVENT_INTERPROCESS) => 1,
            cuEventQuery(null_mut()) => 400,
            cuEventRecord(null_mut(), stream) => 400,
            cuEventDestroy_v2(null_mut()) => 400,
            cuStreamWaitEvent(stream, null_mut(), 0) => 400,
            cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL) => 401,
            cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_EXTERNAL) => 401,
        }
    }
}
