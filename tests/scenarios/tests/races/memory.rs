//! A block is given to its next user while another stream still reads it.

use cufault_scenarios::{
    Buffer, Device, Memory, Pinned, PinnedCache, PoolBuffer, Result, VmmBuffer, skip,
};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, WORDS};

twins!(reused_block, early_async_free, staging_recycled, unmapped_while_read);

/// What the block's next user writes.
const NEXT_USER: u32 = 0xEE;

/// A caching allocator hands a block on in the order of its own stream, with no driver call. The
/// side stream that still copies from the block is unknown to it.
fn reused_block(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (owner, side, luck) = (device.legacy_stream(), device.stream()?, Luck::new()?);
    let (block, host) = (Buffer::filled(WORDS, 0)?, Pinned::filled(WORDS, 0)?);
    owner.fill(&block, FRESH)?;
    side.wait_for(&owner)?;
    side.download(&host, &block)?;
    match twin {
        Buggy => luck.outlast(&side)?,
        Fixed => owner.wait_for(&side)?,
    }
    owner.fill(&block, NEXT_USER)?;
    device.synchronize()?;
    assert_eq!(host.get(), [FRESH; WORDS], "the download saw the block's next user");
    Ok(())
}

/// A stream-ordered free is queued on the owning stream while another still reads.
fn early_async_free(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (owner, reader, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let host = Pinned::filled(WORDS, 0)?;
    let first = PoolBuffer::new(&owner, WORDS)?;
    let place = first.span();
    owner.memset(&first, FRESH)?;
    owner.synchronize()?;
    reader.download(&host, &first)?;
    match twin {
        Buggy => luck.outlast(&reader)?,
        Fixed => owner.wait_for(&reader)?,
    }
    drop(first);
    let second = PoolBuffer::new(&owner, WORDS)?;
    owner.memset(&second, NEXT_USER)?;
    // Before the last free, so that the pool keeps the pages mapped.
    reader.synchronize()?;
    if twin == Buggy && second.span() != place {
        skip!("the pool did not reuse the block, so there was no race");
    }
    assert_eq!(host.get(), [FRESH; WORDS], "the download saw the block's next user");
    second.close()
}

/// A pinned staging buffer goes back to its cache while the upload from it is queued.
fn staging_recycled(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, batch) = (device.stream()?, Luck::new()?, Buffer::filled(WORDS, 0)?);
    let mut cache = PinnedCache::default();
    let staging = cache.take(WORDS, FRESH)?;
    stream.upload(&batch, &staging)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    cache.give_back(staging);
    let _next = cache.take(WORDS, NEXT_USER)?;
    stream.synchronize()?;
    assert_eq!(batch.read()?, [FRESH; WORDS], "the upload saw the buffer's next user");
    Ok(())
}

/// Closing virtual memory waits for its own stream, and unmaps it under another's kernel.
fn unmapped_while_read(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (owner, reader, luck) = (device.stream()?, device.stream()?, Luck::new()?);
    let (buffer, sum) = (VmmBuffer::new(&device, &owner, WORDS)?, Buffer::filled(WORDS, 0)?);
    owner.fill(&buffer, FRESH)?;
    owner.synchronize()?;
    reader.add(&sum, &buffer, &buffer)?;
    match twin {
        Buggy => luck.outlast(&reader)?,
        Fixed => owner.wait_for(&reader)?,
    }
    buffer.close();
    reader.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS]);
    Ok(())
}
