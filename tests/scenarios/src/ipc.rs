//! Exporting pools, buffers and events, and importing them in another process.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use anyhow::Result;
use cudarc::driver::sys;

use crate::channel::Handle;
use crate::{Buffer, Context, Event, Memory, Message, PoolBuffer, Span, Stream};

const DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// A memory pool whose buffers other processes can import.
pub struct SharedPool {
    raw: sys::CUmemoryPool,
    descriptor: OwnedFd,
}

impl SharedPool {
    /// An empty pool on the context's device.
    pub fn new(context: &Context) -> Result<Self> {
        // SAFETY: zero is a valid value of every field.
        let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.handleTypes = DESCRIPTOR;
        properties.location = context.location();
        properties.maxSize = 32 << 20;
        let (mut raw, mut descriptor) = (null_mut(), -1);
        let output = (&raw mut descriptor).cast();
        // SAFETY: the outputs are valid, and after a success the descriptor is our own.
        unsafe {
            call!(cuMemPoolCreate(&mut raw, &properties))?;
            // The driver exports no buffer of a pool that has not been exported itself.
            call!(cuMemPoolExportToShareableHandle(output, raw, DESCRIPTOR, 0))?;
            Ok(Self { raw, descriptor: OwnedFd::from_raw_fd(descriptor) })
        }
    }

    /// Allocates `words`, in the order of `stream`.
    pub fn allocate<'a>(&'a self, stream: &'a Stream, words: usize) -> Result<PoolBuffer<'a>> {
        let mut span = Span { address: 0, words };
        let bytes = span.bytes();
        // SAFETY: both handles are live, and the output is valid.
        unsafe { call!(cuMemAllocFromPoolAsync(&mut span.address, bytes, self.raw, stream.raw)) }?;
        Ok(PoolBuffer { span, stream })
    }

    /// The message that gives another process this pool.
    pub fn export(&self) -> Result<Message> {
        Ok(Message::Pool(self.descriptor.try_clone()?))
    }

    pub(crate) fn import(descriptor: OwnedFd) -> Result<Self> {
        let mut raw = null_mut();
        let handle = std::ptr::without_provenance_mut(descriptor.as_raw_fd() as usize);
        // SAFETY: the descriptor is open, and the output is valid.
        unsafe { call!(cuMemPoolImportFromShareableHandle(&mut raw, handle, DESCRIPTOR, 0)) }?;
        Ok(Self { raw, descriptor })
    }

    pub(crate) fn import_buffer<'a>(
        &'a self,
        stream: &'a Stream,
        handle: Handle,
        words: u32,
    ) -> Result<PoolBuffer<'a>> {
        let mut data = sys::CUmemPoolPtrExportData { reserved: handle };
        let mut span = Span { address: 0, words: words as usize };
        // SAFETY: the pool is live, and the output is valid.
        unsafe { call!(cuMemPoolImportPointer(&mut span.address, self.raw, &mut data)) }?;
        Ok(PoolBuffer { span, stream })
    }
}

impl Drop for SharedPool {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and not used again.
        unsafe { sys::cuMemPoolDestroy(self.raw) };
    }
}

impl PoolBuffer<'_> {
    /// The message that gives this buffer to a process that has its pool.
    pub fn export(&self) -> Result<Message> {
        let mut data = sys::CUmemPoolPtrExportData { reserved: [0; 64] };
        // SAFETY: the output is valid, and the driver checks the address.
        unsafe { call!(cuMemPoolExportPointer(&mut data, self.span.address)) }?;
        Ok(Message::PoolBuffer(data.reserved, self.span.words.try_into()?))
    }
}

impl Buffer {
    /// The message that gives another process this buffer.
    pub fn export(&self) -> Result<Message> {
        let mut handle = sys::CUipcMemHandle { reserved: [0; 64] };
        // SAFETY: the buffer is allocated, and the output is valid.
        unsafe { call!(cuIpcGetMemHandle(&mut handle, self.span().address)) }?;
        Ok(Message::Buffer(handle.reserved.map(|byte| byte as _), self.span().words.try_into()?))
    }
}

/// Another process's plain buffer.
pub(crate) struct ImportedBuffer(pub(crate) Span);

impl ImportedBuffer {
    pub(crate) fn open(handle: Handle, words: u32) -> Result<Self> {
        let handle = sys::CUipcMemHandle { reserved: handle.map(|byte| byte as _) };
        let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
        let mut span = Span { address: 0, words: words as usize };
        // SAFETY: the output is valid, and the driver checks the handle.
        unsafe { call!(cuIpcOpenMemHandle_v2(&mut span.address, handle, flags)) }?;
        Ok(Self(span))
    }
}

impl Drop for ImportedBuffer {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and not used again.
        unsafe { sys::cuIpcCloseMemHandle(self.0.address) };
    }
}

impl Event {
    /// The message that gives another process this event, which [`Event::shared`] made.
    pub fn export(&self) -> Result<Message> {
        let mut handle = sys::CUipcEventHandle { reserved: [0; 64] };
        // SAFETY: the event is live, and the output is valid.
        unsafe { call!(cuIpcGetEventHandle(&mut handle, self.raw)) }?;
        Ok(Message::Event(handle.reserved.map(|byte| byte as _)))
    }

    pub(crate) fn import(handle: Handle) -> Result<Self> {
        let handle = sys::CUipcEventHandle { reserved: handle.map(|byte| byte as _) };
        let mut raw = null_mut();
        // SAFETY: the output is valid, and the driver checks the handle.
        unsafe { call!(cuIpcOpenEventHandle(&mut raw, handle)) }?;
        Ok(Self { raw })
    }
}
