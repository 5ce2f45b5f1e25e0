//! Short ways to describe, add and run graph nodes.

use std::ptr::null;

use cufault_api::cuda::*;

use crate::{Gpu, Word, get, kernels, ok, pointers, zeroed};

fn generic(type_: CUgraphNodeType, fill: impl FnOnce(&mut CUgraphNodeParams)) -> CUgraphNodeParams {
    let mut params = CUgraphNodeParams { type_, ..zeroed() };
    fill(&mut params);
    params
}

impl Gpu {
    /// A kernel that stores `value` in `word`, in the typed form.
    pub fn kernel_params(&self, word: Word, value: u32) -> CUDA_KERNEL_NODE_PARAMS {
        let mut params: CUDA_KERNEL_NODE_PARAMS = zeroed();
        (params.gridDimX, params.gridDimY, params.gridDimZ) = (1, 1, 1);
        (params.blockDimX, params.blockDimY, params.blockDimZ) = (32, 1, 1);
        params.func = self.function(kernels::FILL);
        let arguments = vec![word.device(), value.into(), 1].leak();
        params.kernelParams = pointers(arguments).leak().as_mut_ptr();
        params
    }

    /// A memset that stores `value` in `word`, in the typed form.
    pub fn memset_params(&self, word: Word, value: u32) -> CUDA_MEMSET_NODE_PARAMS {
        let dst = word.device();
        CUDA_MEMSET_NODE_PARAMS { dst, pitch: 4, value, elementSize: 4, width: 1, height: 1 }
    }

    /// A copy from the device that stores `value` in `word`, in the typed form.
    pub fn memcpy_params(&self, word: Word, value: u32) -> CUDA_MEMCPY3D {
        let mut params: CUDA_MEMCPY3D = zeroed();
        (params.srcMemoryType, params.srcDevice) = (CU_MEMORYTYPE_DEVICE, crate::upload(&[value]));
        (params.dstMemoryType, params.dstHost) = (CU_MEMORYTYPE_HOST, word.host());
        CUDA_MEMCPY3D { WidthInBytes: 4, Height: 1, Depth: 1, ..params }
    }

    /// A kernel, memset or memcpy node that stores `value` in `word`.
    pub fn storing(&self, type_: CUgraphNodeType, word: Word, value: u32) -> CUgraphNodeParams {
        generic(type_, |params| {
            let member = &mut params.__bindgen_anon_1;
            // SAFETY: these members start with the fields of their typed forms.
            unsafe {
                match type_ {
                    CU_GRAPH_NODE_TYPE_KERNEL => {
                        *(&raw mut member.kernel).cast() = self.kernel_params(word, value);
                    }
                    CU_GRAPH_NODE_TYPE_MEMSET => {
                        *(&raw mut member.memset).cast() = self.memset_params(word, value);
                        member.memset.ctx = self.context;
                    }
                    _ => {
                        member.memcpy.copyParams = self.memcpy_params(word, value);
                        member.memcpy.copyCtx = self.context;
                    }
                }
            }
        })
    }
}

/// A node that records `event`.
pub fn recording(event: CUevent) -> CUgraphNodeParams {
    generic(CU_GRAPH_NODE_TYPE_EVENT_RECORD, |params| {
        params.__bindgen_anon_1.eventRecord.event = event
    })
}

/// A node that waits for `event`.
pub fn awaiting(event: CUevent) -> CUgraphNodeParams {
    generic(CU_GRAPH_NODE_TYPE_WAIT_EVENT, |params| params.__bindgen_anon_1.eventWait.event = event)
}

/// A node that calls `function` with the address of `word`.
pub fn calling(function: CUhostFn, word: Word) -> CUgraphNodeParams {
    generic(CU_GRAPH_NODE_TYPE_HOST, |params| {
        params.__bindgen_anon_1.host.fn_ = function;
        params.__bindgen_anon_1.host.userData = word.host();
    })
}

/// A new graph whose nodes run one after another, and those nodes.
pub fn chain<const COUNT: usize>(
    all: [CUgraphNodeParams; COUNT],
) -> (CUgraph, [CUgraphNode; COUNT]) {
    let (graph, mut last) = (get!(cuGraphCreate(_, 0)), None);
    let nodes = all.map(|mut params| {
        let (after, count) =
            last.as_ref().map_or((null(), 0), |last| (std::ptr::from_ref(last), 1));
        *last.insert(get!(cuGraphAddNode_v2(_, graph, after, null(), count, &mut params)))
    });
    (graph, nodes)
}

/// An exec of the graph as it is now.
pub fn instantiate(graph: CUgraph) -> CUgraphExec {
    get!(cuGraphInstantiateWithFlags(_, graph, 0))
}

/// Launches `exec`, and waits for it alone.
pub fn run(exec: CUgraphExec) {
    let stream = crate::stream();
    ok!(cuGraphLaunch(exec, stream));
    ok!(cuStreamSynchronize(stream));
}

/// Whether `stream` is capturing.
pub fn capture_status(stream: CUstream) -> CUstreamCaptureStatus {
    get!(cuStreamIsCapturing(stream, _))
}

/// A new stream that captures in the global mode.
pub fn capturing() -> CUstream {
    let stream = crate::stream();
    ok!(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    stream
}
