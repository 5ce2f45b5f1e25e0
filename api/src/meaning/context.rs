//! Which driver calls fail once their context is dead, as measured after an illegal address on
//! driver 580. Pools, VMM, pointer attributes and most of building a graph need no context.

use super::among;
use crate::Symbol;

/// The exceptions to `SURVIVE`.
#[rustfmt::skip]
pub(super) static FAIL: &[&str] = &[
    "cuGraphInstantiate*", "cuGraphLaunch", "cuGraphUpload", "cuGraphAddKernelNode",
    "cuGraphAddMemsetNode", "cuGraphAddMemcpyNode", "cuGraphKernelNodeSetParams",
    "cuGraphExecKernelNodeSetParams", "cuLibraryGetModule", "cuLibraryGetGlobal",
    "cuLibraryGetManaged", "cuKernelGetFunction", "cuKernelGetParamInfo",
];

/// The calls that the driver still answers.
#[rustfmt::skip]
pub(super) static SURVIVE: &[&str] = &[
    "cuInit", "cuDriverGetVersion", "cuGet*", "cuDevice*", "cuGraph*", "cuUserObject*",
    "cuCtxCreate", "cuCtxDestroy", "cuCtxGetCurrent", "cuCtxSetCurrent", "cuCtxPushCurrent",
    "cuCtxPopCurrent", "cuCtxGetDevice", "cuCtxGetFlags", "cuCtxSetFlags", "cuCtxGetId",
    "cuCtxGetApiVersion", "cuThreadExchangeStreamCaptureMode", "cuLogs*", "cuCoredump*",
    "cuCheckpoint*", "cuPointer*", "cuMemPool*", "cuMemGetDefaultMemPool", "cuMemGetMemPool",
    "cuMemSetMemPool", "cuMemGetAllocation*", "cuMemAddress*", "cuMemCreate", "cuMemMap",
    "cuMemUnmap", "cuMemRelease", "cuMemSetAccess", "cuMemGetAccess", "cuMemExportToShareableHandle",
    "cuMemImportFromShareableHandle", "cuMemRetainAllocationHandle", "cuModuleGetLoadingMode",
    "cuLibrary*", "cuKernel*",
];

pub(super) fn needed_by(symbol: Symbol) -> bool {
    among(symbol, FAIL) || !among(symbol, SURVIVE) || symbol.base().starts_with("cuGraphics")
}
