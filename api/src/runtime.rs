//! The driver calls behind the runtime API's names, for people who type `cudaMalloc`.

use crate::Symbol;

/// Runtime calls whose driver call is not simply `cu` in place of `cuda`.
#[rustfmt::skip]
pub(crate) static RENAMED: &[(&str, &str)] = &[
    ("cudaMalloc", "cuMemAlloc"), ("cudaMallocAsync", "cuMemAllocAsync"),
    ("cudaMallocFromPoolAsync", "cuMemAllocFromPoolAsync"), ("cudaMallocPitch", "cuMemAllocPitch"),
    ("cudaMalloc3D", "cuMemAllocPitch"), ("cudaMallocManaged", "cuMemAllocManaged"),
    ("cudaMallocHost", "cuMemHostAlloc"), ("cudaHostAlloc", "cuMemHostAlloc"),
    ("cudaMallocArray", "cuArray3DCreate"), ("cudaMalloc3DArray", "cuArray3DCreate"),
    ("cudaFree", "cuMemFree"), ("cudaFreeAsync", "cuMemFreeAsync"), ("cudaFreeHost", "cuMemFreeHost"),
    ("cudaFreeArray", "cuArrayDestroy"), ("cudaHostRegister", "cuMemHostRegister"),
    ("cudaHostUnregister", "cuMemHostUnregister"), ("cudaHostGetDevicePointer", "cuMemHostGetDevicePointer"),
    ("cudaMemcpy", "@copy"), ("cudaMemcpyAsync", "@copy"), ("cudaMemcpyToSymbol", "@copy"),
    ("cudaMemcpyFromSymbol", "@copy"), ("cudaMemset", "cuMemsetD8"), ("cudaMemsetAsync", "cuMemsetD8Async"),
    ("cudaDeviceSynchronize", "cuCtxSynchronize"), ("cudaThreadSynchronize", "cuCtxSynchronize"),
    ("cudaDeviceReset", "cuDevicePrimaryCtxReset"), ("cudaSetDevice", "cuDevicePrimaryCtxRetain"),
    ("cudaGetDevice", "cuCtxGetDevice"), ("cudaGetDeviceCount", "cuDeviceGetCount"),
    ("cudaGetDeviceProperties", "cuDeviceGetAttribute"), ("cudaDeviceSetLimit", "cuCtxSetLimit"),
    ("cudaDeviceEnablePeerAccess", "cuCtxEnablePeerAccess"), ("cudaLaunchKernelExC", "cuLaunchKernelEx"),
    ("cudaStreamCreateWithFlags", "cuStreamCreate"), ("cudaEventCreateWithFlags", "cuEventCreate"),
    ("cudaGraphInstantiate", "cuGraphInstantiate*"),
];

/// What to name in a fault in place of a runtime call: a base name, a glob or a class.
pub fn driver_calls_behind(runtime_name: &str) -> Option<&'static str> {
    let renamed = RENAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(runtime_name));
    renamed.map(|(_, calls)| *calls).or_else(|| {
        let rest = runtime_name.get("cuda".len()..)?;
        Symbol::all().map(Symbol::base).find(|base| base["cu".len()..].eq_ignore_ascii_case(rest))
    })
}
