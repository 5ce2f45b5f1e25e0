//! The rows that say which calls make and release resources.

use super::Out;
use super::signature::{Row, Signature};
use crate::abi::Arg;

/// A kind of thing that a program must give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "`name` describes each")]
pub enum Resource {
    DeviceMemory,
    PoolMemory,
    ManagedMemory,
    PinnedMemory,
    RegisteredMemory,
    PhysicalMemory,
    AddressRange,
    Mapping,
    ImportedMemory,
    Array,
    Pool,
    Stream,
    Event,
    Graph,
    GraphExec,
    Module,
    Context,
}

impl Resource {
    /// What a person would call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::DeviceMemory => "device memory",
            Self::PoolMemory => "pool memory",
            Self::ManagedMemory => "managed memory",
            Self::PinnedMemory => "pinned memory",
            Self::RegisteredMemory => "registered memory",
            Self::PhysicalMemory => "physical memory",
            Self::AddressRange => "address range",
            Self::Mapping => "mapping",
            Self::ImportedMemory => "imported memory",
            Self::Array => "array",
            Self::Pool => "memory pool",
            Self::Stream => "stream",
            Self::Event => "event",
            Self::Graph => "graph",
            Self::GraphExec => "graph exec",
            Self::Module => "module",
            Self::Context => "context",
        }
    }

    /// The kind under which its release names it: either free call takes any device pointer.
    pub fn released_as(self) -> Self {
        match self {
            Self::PoolMemory | Self::ManagedMemory => Self::DeviceMemory,
            other => other,
        }
    }
}

/// What a call does to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Makes one, and returns its handle.
    Make(Resource, Out),
    /// Makes one at an address that the caller chose, perhaps from a physical memory handle.
    MakeAt(Resource, Arg, Option<Arg>),
    /// Releases one.
    Release(Resource, Arg),
}

const ADDRESS: &str = "CUdeviceptr|CUdeviceptr_v1";
const PHYSICAL: &str = "CUmemGenericAllocationHandle";

fn make(signature: &Signature, resource: Resource, types: &str) -> Lifetime {
    Lifetime::Make(resource, signature.out(types))
}

fn release(signature: &Signature, resource: Resource, types: &str) -> Lifetime {
    Lifetime::Release(resource, signature.typed(types))
}

#[rustfmt::skip]
pub(super) static ROWS: &[Row<Lifetime>] = {
    use Resource::*;
    &[
        (&["cuMemAlloc", "cuMemAllocPitch"], |s| make(s, DeviceMemory, ADDRESS)),
        (&["cuMemAllocAsync", "cuMemAllocFromPoolAsync", "cuMemPoolImportPointer"],
            |s| make(s, PoolMemory, ADDRESS)),
        (&["cuMemAllocManaged"], |s| make(s, ManagedMemory, ADDRESS)),
        (&["cuMemFree", "cuMemFreeAsync"], |s| release(s, DeviceMemory, ADDRESS)),
        (&["cuMemAllocHost", "cuMemHostAlloc"], |s| make(s, PinnedMemory, "*mut c_void")),
        (&["cuMemFreeHost"], |s| release(s, PinnedMemory, "*mut c_void")),
        (&["cuMemHostRegister"], |s| Lifetime::MakeAt(RegisteredMemory, s.address("p"), None)),
        (&["cuMemHostUnregister"], |s| release(s, RegisteredMemory, "*mut c_void")),
        (&["cuMemCreate", "cuMemImportFromShareableHandle", "cuMemRetainAllocationHandle"],
            |s| make(s, PhysicalMemory, PHYSICAL)),
        (&["cuMemRelease"], |s| release(s, PhysicalMemory, PHYSICAL)),
        (&["cuMemAddressReserve"], |s| make(s, AddressRange, ADDRESS)),
        (&["cuMemAddressFree"], |s| release(s, AddressRange, ADDRESS)),
        (&["cuMemMap"], |s| Lifetime::MakeAt(Mapping, s.address("ptr"), Some(s.typed(PHYSICAL)))),
        (&["cuMemUnmap"], |s| release(s, Mapping, ADDRESS)),
        (&["cuIpcOpenMemHandle"], |s| make(s, ImportedMemory, ADDRESS)),
        (&["cuIpcCloseMemHandle"], |s| release(s, ImportedMemory, ADDRESS)),
        (&["cuArrayCreate", "cuArray3DCreate", "cuMipmappedArrayCreate"],
            |s| make(s, Array, "CUarray|CUmipmappedArray")),
        (&["cuArrayDestroy", "cuMipmappedArrayDestroy"], |s| release(s, Array, "CUarray|CUmipmappedArray")),
        (&["cuMemPoolCreate", "cuMemPoolImportFromShareableHandle"], |s| make(s, Pool, "CUmemoryPool")),
        (&["cuMemPoolDestroy"], |s| release(s, Pool, "CUmemoryPool")),
        (&["cuStreamCreate*", "cuGreenCtxStreamCreate"], |s| make(s, Stream, "CUstream")),
        (&["cuStreamDestroy"], |s| release(s, Stream, "CUstream")),
        (&["cuEventCreate*", "cuIpcOpenEventHandle"], |s| make(s, Event, "CUevent")),
        (&["cuEventDestroy"], |s| release(s, Event, "CUevent")),
        (&["cuGraphCreate", "cuGraphClone", "cuStreamEndCapture"], |s| make(s, Graph, "CUgraph")),
        (&["cuGraphDestroy"], |s| release(s, Graph, "CUgraph")),
        (&["cuGraphInstantiate*"], |s| make(s, GraphExec, "CUgraphExec")),
        (&["cuGraphExecDestroy"], |s| release(s, GraphExec, "CUgraphExec")),
        (&["cuModuleLoad*", "cuLibraryLoad*"], |s| make(s, Module, "CUmodule|CUlibrary")),
        (&["cuModuleUnload", "cuLibraryUnload"], |s| release(s, Module, "CUmodule|CUlibrary")),
        (&["cuCtxCreate"], |s| make(s, Context, "CUcontext")),
        (&["cuCtxDestroy"], |s| release(s, Context, "CUcontext")),
    ]
};
