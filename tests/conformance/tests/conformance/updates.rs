//! Changing a graph's definition, and changing an exec.

use cufault_conformance::*;

const KERNEL: CUgraphNodeType = CU_GRAPH_NODE_TYPE_KERNEL;
const MEMSET: CUgraphNodeType = CU_GRAPH_NODE_TYPE_MEMSET;
const MEMCPY: CUgraphNodeType = CU_GRAPH_NODE_TYPE_MEMCPY;

/// What `exec` stores in `word`.
fn stored(exec: CUgraphExec, word: Word) -> u32 {
    word.set(0);
    run(exec);
    word.get()
}

cases! {
    fn a_definition_and_its_execs_are_changed_apart() {
        let gpu = Gpu::open();
        for kind in [KERNEL, MEMSET, MEMCPY] {
            let word = gpu.word();
            let (graph, [node]) = chain([gpu.storing(kind, word, 1)]);
            let older = instantiate(graph);
            ok!(cuGraphNodeSetParams(node, &mut gpu.storing(kind, word, 2)));
            same!([stored(older, word), stored(instantiate(graph), word)], [1, 2], "type {kind}");
            ok!(cuGraphExecNodeSetParams(older, node, &mut gpu.storing(kind, word, 3)));
            same!([stored(older, word), stored(instantiate(graph), word)], [3, 2], "type {kind}");
            same!(get!(cuGraphExecUpdate_v2(older, graph, _)).result, CU_GRAPH_EXEC_UPDATE_SUCCESS);
            same!(stored(older, word), 2, "type {kind}");
        }
    }

    fn the_typed_calls_do_the_same() {
        let gpu = Gpu::open();
        let (words, context, graph) = ([(); 3].map(|()| gpu.word()), gpu.context, get!(cuGraphCreate(_, 0)));
        let all = |value| {
            (gpu.kernel_params(words[0], value), gpu.memset_params(words[1], value), gpu.memcpy_params(words[2], value))
        };
        let (first, second, third) = (all(1), all(2), all(3));
        let kernel = get!(cuGraphAddKernelNode_v2(_, graph, null(), 0, &first.0));
        let memset = get!(cuGraphAddMemsetNode(_, graph, null(), 0, &first.1, context));
        let memcpy = get!(cuGraphAddMemcpyNode(_, graph, null(), 0, &first.2, context));
        let older = instantiate(graph);
        ok!(cuGraphKernelNodeSetParams_v2(kernel, &second.0));
        ok!(cuGraphMemsetNodeSetParams(memset, &second.1));
        ok!(cuGraphMemcpyNodeSetParams(memcpy, &second.2));
        same!(words.map(|word| [stored(older, word), stored(instantiate(graph), word)]), [[1, 2]; 3]);
        ok!(cuGraphExecKernelNodeSetParams_v2(older, kernel, &third.0));
        ok!(cuGraphExecMemsetNodeSetParams(older, memset, &third.1, context));
        ok!(cuGraphExecMemcpyNodeSetParams(older, memcpy, &third.2, context));
        same!(words.map(|word| stored(older, word)), [3; 3]);
    }

    fn a_record_node_changes_its_event() {
        let (_gpu, events) = (Gpu::open(), [event(), event(), event()]);
        let recorded = || events.map(|event| cu!(cuEventElapsedTime_v2(_, event, event)) == 0);
        let (graph, [node]) = chain([recording(events[0])]);
        let older = instantiate(graph);
        ok!(cuGraphEventRecordNodeSetEvent(node, events[1]));
        same!(recorded(), [false; 3]);
        run(older);
        same!(recorded(), [true, false, false]);
        ok!(cuGraphExecNodeSetParams(older, node, &mut recording(events[2])));
        run(older);
        same!(recorded(), [true, false, true]);
        run(instantiate(graph));
        same!(recorded(), [true; 3]);
    }

    fn a_wait_node_changes_its_event() {
        let (gpu, busy, other, idle, pending) = (Gpu::open(), stream(), stream(), event(), event());
        let (graph, [node, _]) = chain([awaiting(idle), gpu.storing(KERNEL, gpu.word(), 1)]);
        let older = instantiate(graph);
        ok!(cuGraphNodeSetParams(node, &mut awaiting(pending)));
        let newer = instantiate(graph);
        let launch = |exec| {
            cu!(cuEventRecord(pending, busy)) | cu!(cuGraphLaunch(exec, other)) | cu!(cuStreamSynchronize(other))
        };
        gpu.returns(busy, || launch(older));
        gpu.waits(busy, || launch(newer));
        ok!(cuGraphExecEventWaitNodeSetEvent(newer, node, idle));
        gpu.returns(busy, || launch(newer));
    }

    fn a_queued_launch_keeps_its_parameters() {
        let (gpu, stream) = (Gpu::open(), stream());
        let word = gpu.word();
        let (graph, [node]) = chain([gpu.storing(KERNEL, word, 1)]);
        let (exec, hold) = (instantiate(graph), gpu.hold(stream));
        ok!(cuGraphLaunch(exec, stream));
        ok!(cuGraphExecNodeSetParams(exec, node, &mut gpu.storing(KERNEL, word, 2)));
        drop(hold);
        ok!(cuStreamSynchronize(stream));
        same!([word.get(), stored(exec, word)], [1, 2]);
    }

    fn a_disabled_node_does_nothing() {
        let gpu = Gpu::open();
        let word = gpu.word();
        let (graph, [_, node]) = chain([gpu.storing(KERNEL, word, 1), gpu.storing(KERNEL, word, 2)]);
        let exec = instantiate(graph);
        for (enabled, value) in [(0, 1), (1, 2)] {
            ok!(cuGraphNodeSetEnabled(exec, node, enabled));
            same!([get!(cuGraphNodeGetEnabled(exec, node, _)), stored(exec, word)], [enabled, value]);
        }
    }

    fn another_shape_is_refused() {
        let gpu = Gpu::open();
        let (word, mut info) = (gpu.word(), zeroed::<CUgraphExecUpdateResultInfo>());
        let (graph, [node]) = chain([gpu.storing(KERNEL, word, 1)]);
        let (other, [foreign]) = chain([gpu.storing(MEMSET, word, 2)]);
        let exec = instantiate(graph);
        answers! {
            cuGraphNodeSetParams(node, &mut gpu.storing(MEMSET, word, 2)) => 1,
            cuGraphExecNodeSetParams(exec, node, &mut gpu.storing(MEMSET, word, 2)) => 1,
            cuGraphExecNodeSetParams(exec, foreign, &mut gpu.storing(MEMSET, word, 2)) => 1,
            cuGraphExecUpdate_v2(exec, other, &mut info) => 910,
        }
        same!((info.result, info.errorNode), (CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, foreign));
        ok!(cuGraphAddEmptyNode(_, graph, &node, 1));
        answers!(cuGraphExecUpdate_v2(exec, graph, &mut info) => 910);
        same!(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
        answers!(cuGraphExecUpdate(exec, graph, _, &mut info.result) => 910);
        same!([info.result, stored(exec, word)], [CU_GRAPH_EXEC_UPDATE_ERROR_NOT_SUPPORTED, 1]);
    }
}
