use cufault_conformance::*;

const KERNEL: CUgraphNodeType = CU_GRAPH_NODE_TYPE_KERNEL;

cases! {
    fn nodes_run_in_the_order_of_their_edges() {
        let gpu = Gpu::open();
        let (word, calls) = (gpu.word(), gpu.word());
        let (graph, [first, second, third, _]) = chain([
            gpu.storing(KERNEL, word, 1),
            gpu.storing(CU_GRAPH_NODE_TYPE_MEMSET, word, 2),
            gpu.storing(CU_GRAPH_NODE_TYPE_MEMCPY, word, 3),
            calling(Some(increment), calls),
        ]);
        run(instantiate(graph));
        same!([word.get(), calls.get()], [3, 1]);
        ok!(cuGraphRemoveDependencies(graph, &first, &second, 1));
        ok!(cuGraphAddDependencies(graph, &third, &first, 1));
        run(instantiate(graph));
        same!([word.get(), calls.get()], [1, 2]);
        answers! {
            cuGraphAddDependencies(graph, &third, &first, 1) => 1,
            cuGraphRemoveDependencies(graph, &first, &second, 1) => 1,
            cuGraphAddDependencies(graph, &first, &second, 1) => 0,
            cuGraphInstantiateWithFlags(_, graph, 0) => 1,
        }
    }

    fn a_graph_lists_its_parts() {
        let (gpu, event) = (Gpu::open(), event());
        let (graph, nodes) = chain([gpu.storing(KERNEL, gpu.word(), 1), recording(event), awaiting(event)]);
        let (mut listed, mut count) = ([graph.cast(); 4], 4);
        ok!(cuGraphGetNodes(graph, listed.as_mut_ptr(), &mut count));
        same!((listed, count), ([nodes[0], nodes[1], nodes[2], null_mut()], 3));
        same!(get!(cuGraphGetRootNodes(graph, _, &mut 1)), nodes[0]);
        same!(get!(cuGraphNodeGetDependencies(nodes[1], _, &mut 1)), nodes[0]);
        same!(get!(cuGraphNodeGetDependentNodes_v2(nodes[1], _, null_mut(), &mut 1)), nodes[2]);
        let edges = |graph| get!(cuGraphGetEdges(graph, null_mut(), null_mut(), _));
        let clone = get!(cuGraphClone(_, graph));
        ok!(cuGraphDestroyNode(get!(cuGraphNodeFindInClone(_, nodes[1], clone))));
        same!([edges(graph), edges(clone)], [2, 0]);
        answers!(cuGraphAddEmptyNode(_, clone, &nodes[0], 1) => 1, cuGraphCreate(_, 1) => 1);
    }

    #[allow(unsafe_code)]
    fn a_kernel_node_keeps_its_attributes() {
        let gpu = Gpu::open();
        let (graph, [kernel, record]) = chain([gpu.storing(KERNEL, gpu.word(), 1), recording(event())]);
        let which = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
        let cooperative = |node| {
            let value = get!(cuGraphKernelNodeGetAttribute(node, which, _));
            // SAFETY: every bit pattern is a valid integer.
            unsafe { value.cooperative }
        };
        same!(cooperative(kernel), 0);
        ok!(cuGraphKernelNodeSetAttribute(kernel, which, &CUkernelNodeAttrValue { cooperative: 1 }));
        let copy = get!(cuGraphNodeFindInClone(_, kernel, get!(cuGraphClone(_, graph))));
        same!([kernel, copy].map(cooperative), [1, 1]);
        answers!(cuGraphKernelNodeGetAttribute(record, which, _) => 1);
    }

    #[allow(unsafe_code)]
    fn a_node_gives_its_parameters_back() {
        let (gpu, event) = (Gpu::open(), event());
        let word = gpu.word();
        let all = [
            gpu.storing(KERNEL, word, 7),
            gpu.storing(CU_GRAPH_NODE_TYPE_MEMSET, word, 8),
            gpu.storing(CU_GRAPH_NODE_TYPE_MEMCPY, word, 9),
            calling(Some(increment), word),
            recording(event),
            awaiting(event),
        ];
        let (_, nodes @ [kernel, memset, memcpy, host, record, wait]) = chain(all);
        same!(nodes.map(|node| get!(cuGraphNodeGetType(node, _))), all.map(|params| params.type_));
        let launch = get!(cuGraphKernelNodeGetParams_v2(kernel, _));
        same!((launch.func, launch.blockDimX), (gpu.function(kernels::FILL), 32));
        // SAFETY: the kernel's second parameter is a `u32`, which the node keeps.
        same!(unsafe { *(*launch.kernelParams.add(1)).cast::<u32>() }, 7);
        same!(get!(cuGraphKernelNodeGetParams(kernel, _)).func, launch.func);
        same!(get!(cuGraphMemsetNodeGetParams(memset, _)).value, 8);
        same!(get!(cuGraphMemcpyNodeGetParams(memcpy, _)).dstHost, word.host());
        same!(get!(cuGraphHostNodeGetParams(host, _)).userData, word.host());
        same!(get!(cuGraphEventRecordNodeGetEvent(record, _)), event);
        same!(get!(cuGraphEventWaitNodeGetEvent(wait, _)), event);
        answers!(cuGraphEventWaitNodeGetEvent(record, _) => 1, cuGraphKernelNodeGetParams_v2(memset, _) => 1);
    }

    fn a_blocked_host_node_blocks_neither_the_launch_nor_a_query() {
        let (gpu, stream, event) = (Gpu::open(), stream(), event());
        let blocked = gpu.word();
        let (graph, _) = chain([calling(Some(block), blocked), recording(event)]);
        answers!(cuGraphLaunch(instantiate(graph), stream) => 0, cuEventQuery(event) => 600);
        blocked.set(2);
        answers!(cuEventSynchronize(event) => 0);
    }

    fn a_wait_node_waits_for_the_record_before_its_launch() {
        let (gpu, busy, other, event) = (Gpu::open(), stream(), stream(), event());
        let exec = instantiate(chain([awaiting(event), gpu.storing(KERNEL, gpu.word(), 1)]).0);
        let launch = || cu!(cuGraphLaunch(exec, other)) | cu!(cuStreamSynchronize(other));
        gpu.returns(busy, launch);
        gpu.waits(busy, || cu!(cuEventRecord(event, busy)) | launch());
    }

    fn the_launches_of_one_exec_take_turns() {
        let (gpu, busy, other) = (Gpu::open(), stream(), stream());
        let exec = instantiate(chain([gpu.storing(KERNEL, gpu.word(), 1)]).0);
        gpu.waits(busy, || {
            cu!(cuGraphLaunch(exec, busy)) | cu!(cuGraphLaunch(exec, other)) | cu!(cuStreamSynchronize(other))
        });
    }

    fn a_child_node_owns_a_copy_of_its_graph() {
        let gpu = Gpu::open();
        let (word, parent) = (gpu.word(), get!(cuGraphCreate(_, 0)));
        let (child, _) = chain([gpu.storing(KERNEL, word, 5)]);
        let node = get!(cuGraphAddChildGraphNode(_, parent, null(), 0, child));
        ok!(cuGraphDestroy(child));
        let copy = get!(cuGraphChildGraphNodeGetGraph(node, _));
        same!(get!(cuGraphGetNodes(copy, null_mut(), _)), 1);
        let exec = instantiate(parent);
        ok!(cuGraphDestroy(parent));
        run(exec);
        same!(word.get(), 5);
    }

    fn a_user_object_lives_as_long_as_a_graph_or_exec_holds_it() {
        let gpu = Gpu::open();
        let (destroyed, (graph, _)) = (gpu.word(), chain([gpu.storing(KERNEL, gpu.word(), 1)]));
        let object = get!(cuUserObjectCreate(_, destroyed.host(), Some(increment), 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
        ok!(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
        let exec = instantiate(graph);
        ok!(cuGraphDestroy(graph));
        run(exec);
        same!(destroyed.get(), 0);
        ok!(cuGraphExecDestroy(exec));
        same!(eventually(|| destroyed.get() == 1), true);
    }
}
