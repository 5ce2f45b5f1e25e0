use cufault_conformance::*;

fn node_count(graph: CUgraph) -> usize {
    get!(cuGraphGetNodes(graph, null_mut(), _))
}

cases! {
    fn captured_work_runs_only_when_its_graph_does() {
        let (gpu, memory, side, event) = (Gpu::open(), upload(&[0; 2]), stream(), event());
        let (stream, word) = (capturing(), gpu.word());
        ok!(cuMemsetD32Async(memory, 2, 2, stream));
        ok!(cuEventRecord(event, stream));
        ok!(cuStreamWaitEvent(side, event, 0));
        same!(capture_status(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
        gpu.launch(kernels::ADD, side, &[memory, memory, memory + 4, 1]);
        ok!(cuEventRecord(event, side));
        ok!(cuStreamWaitEvent(stream, event, 0));
        ok!(cuMemcpyDtoHAsync_v2(word.host(), memory, 4, stream));
        ok!(cuLaunchHostFunc(stream, Some(increment), word.host()));
        let graph = get!(cuStreamEndCapture(stream, _));
        same!([stream, side].map(capture_status), [CU_STREAM_CAPTURE_STATUS_NONE; 2]);
        same!((node_count(graph), download(memory)), (4, [0, 0]));
        run(instantiate(graph));
        same!(word.get(), 5);
    }

    fn a_synchronisation_of_the_stream_invalidates_it() {
        let (gpu, stream) = (Gpu::open(), capturing());
        answers!(cuStreamSynchronize(stream) => 900);
        same!(capture_status(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
        same!(launch(gpu.function(kernels::SLEEP), stream, &[0]), 901);
        answers! {
            cuStreamEndCapture(stream, _) => 901,
            cuStreamSynchronize(stream) => 0,
            cuStreamEndCapture(stream, _) => 401,
        }
    }

    fn what_a_capturing_stream_takes() {
        let (gpu, memory, outside) = (Gpu::open(), upload(&[0]), event());
        let (word, exec) = (gpu.word(), instantiate(chain([recording(event())]).0));
        ok!(cuEventRecord(outside, LEGACY));
        let check = |name: &str, call: &dyn Fn(CUstream) -> CUresult, wanted: (u32, u32, usize)| {
            let (stream, mut graph) = (capturing(), null_mut());
            let codes = (call(stream), cu!(cuStreamEndCapture(stream, &mut graph)));
            let nodes = if graph.is_null() { 0 } else { node_count(graph) };
            same!((codes.0, codes.1, nodes), wanted, "{name}: (code, the end's code, nodes)");
        };
        check("id", &|on| cu!(cuStreamGetId(on, _)), (900, 901, 0));
        check("flags", &|on| cu!(cuStreamGetFlags(on, _)), (900, 901, 0));
        check("priority", &|on| cu!(cuStreamGetPriority(on, _)), (0, 0, 0));
        check("device", &|on| cu!(cuStreamGetDevice(on, _)), (900, 901, 0));
        check("context", &|on| cu!(cuStreamGetCtx(on, _)), (0, 0, 0));
        check("query", &|on| cu!(cuStreamQuery(on)), (900, 901, 0));
        check("begin", &|on| cu!(cuStreamBeginCapture_v2(on, 0)), (401, 0, 0));
        check("launch", &|on| cu!(cuGraphLaunch(exec, on)), (900, 901, 0));
        check("write", &|on| cu!(cuStreamWriteValue32_v2(on, memory, 1, 0)), (0, 0, 1));
        check("copy", &|on| cu!(cuMemcpyHtoDAsync_v2(memory, word.host(), 4, on)), (0, 0, 1));
        check("wait", &|on| cu!(cuStreamWaitEvent(on, outside, 0)), (905, 901, 0));
        check("empty wait", &|on| cu!(cuStreamWaitEvent(on, event(), 0)), (0, 0, 0));
        check("external wait", &|on| cu!(cuStreamWaitEvent(on, outside, CU_EVENT_WAIT_EXTERNAL)), (0, 0, 1));
        check("external record", &|on| cu!(cuEventRecordWithFlags(outside, on, CU_EVENT_RECORD_EXTERNAL)), (0, 0, 1));
        check("captured event", &|on| cu!(cuEventRecord(outside, on)) | cu!(cuEventQuery(outside)), (907, 901, 0));
        answers!(cuEventQuery(outside) => 1);
    }

    fn a_stream_that_joined_must_be_joined_back() {
        let (gpu, side, event) = (Gpu::open(), stream(), event());
        let fork = || {
            let stream = capturing();
            ok!(cuEventRecord(event, stream));
            ok!(cuStreamWaitEvent(side, event, 0));
            gpu.store(side, gpu.word(), 1);
            stream
        };
        answers!(cuStreamEndCapture(fork(), _) => 904);
        same!(capture_status(side), CU_STREAM_CAPTURE_STATUS_NONE);
        let stream = fork();
        answers!(cuStreamEndCapture(side, _) => 903, cuStreamEndCapture(stream, _) => 901);
    }

    fn the_legacy_stream_cannot_be_used_beside_a_blocking_one() {
        let gpu = Gpu::open();
        let (blocking, word) = (get!(cuStreamCreate(_, CU_STREAM_DEFAULT)), gpu.word());
        answers!(cuStreamBeginCapture_v2(LEGACY, CU_STREAM_CAPTURE_MODE_RELAXED) => 900);
        ok!(cuStreamBeginCapture_v2(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
        answers!(cuStreamIsCapturing(LEGACY, _) => 906);
        same!(capture_status(blocking), CU_STREAM_CAPTURE_STATUS_ACTIVE);
        answers!(cuMemsetD32Async(word.device(), 1, 1, LEGACY) => 906, cuStreamEndCapture(blocking, _) => 901);
        ok!(cuStreamBeginCapture_v2(blocking, CU_STREAM_CAPTURE_MODE_RELAXED));
        answers!(cuStreamGetId(LEGACY, _) => 906, cuStreamEndCapture(blocking, _) => 901);
    }

    fn modes_say_which_threads_may_make_unsafe_calls() {
        let (_gpu, other) = (Gpu::open(), stream() as usize);
        let [global, local, relaxed] = [
            CU_STREAM_CAPTURE_MODE_GLOBAL,
            CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            CU_STREAM_CAPTURE_MODE_RELAXED,
        ];
        let query = move |mode: CUstreamCaptureMode| {
            let mut exchanged = mode;
            ok!(cuThreadExchangeStreamCaptureMode(&mut exchanged));
            let code = cu!(cuStreamQuery(other as _));
            ok!(cuThreadExchangeStreamCaptureMode(&mut exchanged));
            same!(exchanged, mode);
            code
        };
        for (capture, caller, here, elsewhere) in [
            (global, global, 900, 900),
            (global, local, 900, 0),
            (global, relaxed, 0, 0),
            (local, global, 900, 0),
            (relaxed, global, 0, 0),
        ] {
            let during = |call: &dyn Fn() -> CUresult| {
                let stream = stream();
                ok!(cuStreamBeginCapture_v2(stream, capture));
                let code = call();
                same!(cu!(cuStreamEndCapture(stream, _)) == 0, code == 0);
                code
            };
            let in_a_thread = || std::thread::spawn(move || query(caller)).join().unwrap();
            let codes = [during(&|| query(caller)), during(&in_a_thread)];
            same!(codes, [here, elsewhere], "in mode {caller}, beside a capture in mode {capture}, a query");
        }
    }

    #[allow(unsafe_code)]
    fn a_capture_can_be_inspected_steered_and_added_to_a_graph() {
        let (gpu, stream) = (Gpu::open(), stream());
        let word = gpu.word();
        let (graph, [mut first]) = chain([gpu.storing(CU_GRAPH_NODE_TYPE_KERNEL, word, 1)]);
        ok!(cuStreamBeginCaptureToGraph(stream, graph, null(), null(), 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
        ok!(cuStreamUpdateCaptureDependencies(stream, &mut first, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
        gpu.store(stream, word, 2);
        let (mut into, mut tips, mut count) = (null_mut(), null(), 0);
        ok!(cuStreamGetCaptureInfo_v2(stream, _, _, &mut into, &mut tips, &mut count));
        assert_eq!((into, count), (graph, 1));
        // SAFETY: the driver has just given one node there.
        let tip = unsafe { *tips };
        same!(get!(cuGraphNodeGetDependencies(tip, _, &mut 1)), first);
        same!(get!(cuStreamEndCapture(stream, _)), graph);
        run(instantiate(graph));
        same!(word.get(), 2);
    }
}
