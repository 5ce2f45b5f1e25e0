//! The host touches memory that queued work still reads or writes.

use cufault_scenarios::{Buffer, Device, Event, Latch, Memory, Pinned, PoolBuffer, Result, Stream};

use crate::Twin::{self, Buggy, Fixed};
use crate::{FRESH, Luck, STALE, WORDS, until};

twins!(
    early_read,
    wrong_stream_synced,
    event_recorded_too_early,
    event_recorded_again,
    event_never_recorded,
    query_ignored,
    blocking_copy_trusted,
    upload_source_overwritten,
    polling_given_up,
    long_sleep_trusted,
    destroy_trusted,
    async_free_trusted,
    timed_without_waiting,
    launch_assumed_to_return,
    flag_on_another_stream,
);

/// Runs `download` on a stream, and checks what the host reads right afterwards. It gets the
/// stream, and a function that queues the copy.
fn check_download(
    download: impl FnOnce(&Device, &Stream, &dyn Fn() -> Result<()>, &Luck) -> Result<()>,
) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let (results, host) = (Buffer::filled(WORDS, FRESH)?, Pinned::filled(WORDS, STALE)?);
    download(&device, &stream, &|| stream.download(&host, &results), &luck)?;
    assert_eq!(host.get(), [FRESH; WORDS], "the host read before the download had landed");
    Ok(())
}

/// The event behind the download is recorded, and never waited for.
fn early_read(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let landed = Event::new()?;
        copy()?;
        stream.record(&landed)?;
        match twin {
            Buggy => luck.outlast(stream),
            Fixed => landed.synchronize(),
        }
    })
}

/// The host waits for a stream, but the download is on another.
fn wrong_stream_synced(twin: Twin) -> Result<()> {
    check_download(|device, stream, copy, luck| {
        copy()?;
        match twin {
            Buggy => luck.outlast(stream).and_then(|()| device.stream()?.synchronize()),
            Fixed => stream.synchronize(),
        }
    })
}

/// The event stands for the work before the download.
fn event_recorded_too_early(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let landed = Event::new()?;
        stream.sleep(std::time::Duration::ZERO)?;
        stream.record(&landed)?;
        copy()?;
        match twin {
            Buggy => luck.outlast(stream)?,
            Fixed => stream.record(&landed)?,
        }
        landed.synchronize()
    })
}

/// A second record, on an idle stream, replaces the one behind the download.
fn event_recorded_again(twin: Twin) -> Result<()> {
    check_download(|device, stream, copy, luck| {
        let (idle, landed, other) = (device.stream()?, Event::new()?, Event::new()?);
        copy()?;
        stream.record(&landed)?;
        match twin {
            Buggy => luck.outlast(stream).and_then(|()| idle.record(&landed))?,
            Fixed => idle.record(&other)?,
        }
        landed.synchronize()
    })
}

/// Waiting for an event that was never recorded succeeds at once.
fn event_never_recorded(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let landed = Event::new()?;
        copy()?;
        match twin {
            Buggy => luck.outlast(stream)?,
            Fixed => stream.record(&landed)?,
        }
        landed.synchronize()
    })
}

/// The host asks once whether the download is done, and goes on whatever the answer.
fn query_ignored(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let landed = Event::new()?;
        copy()?;
        stream.record(&landed)?;
        if twin == Buggy {
            luck.outlast(stream)?;
        }
        while !landed.is_done()? && twin == Fixed {
            std::thread::yield_now();
        }
        Ok(())
    })
}

/// The host polls a few times, and then goes on whatever the answer.
fn polling_given_up(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let landed = Event::new()?;
        copy()?;
        stream.record(&landed)?;
        for _ in 0..5 {
            landed.is_done()?;
        }
        match twin {
            Buggy => luck.outlast(stream),
            Fixed => landed.synchronize(),
        }
    })
}

/// The host's other work takes longer than the lazy device's usual bound.
fn long_sleep_trusted(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        copy()?;
        match twin {
            Buggy => (0..5).try_for_each(|_| luck.outlast(stream)),
            Fixed => stream.synchronize(),
        }
    })
}

/// Destroying a stream does not wait for its work.
fn destroy_trusted(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, output) = (device.stream()?, Luck::new()?, Pinned::filled(WORDS, STALE)?);
    stream.fill(&output, FRESH)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    drop(stream);
    assert_eq!(output.get(), [FRESH; WORDS], "the host took the stream's end for a wait");
    Ok(())
}

/// A plain free waits for the device. The stream-ordered one that replaced it does not.
fn async_free_trusted(twin: Twin) -> Result<()> {
    check_download(|_, stream, copy, luck| {
        let scratch = PoolBuffer::new(stream, WORDS)?;
        copy()?;
        match twin {
            Buggy => luck.outlast(stream).map(|()| drop(scratch)),
            Fixed => scratch.close(),
        }
    })
}

/// A profiler reads the time between two events without waiting for the second.
fn timed_without_waiting(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck, output) = (device.stream()?, Luck::new()?, Buffer::filled(WORDS, STALE)?);
    let (start, end) = (Event::timed()?, Event::timed()?);
    stream.record(&start)?;
    stream.fill(&output, FRESH)?;
    stream.record(&end)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => end.synchronize()?,
    }
    end.since(&start).map(drop)
}

/// A blocking copy waits for the legacy stream, and so not for a non-blocking one.
fn blocking_copy_trusted(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let results = Buffer::filled(WORDS, STALE)?;
    stream.fill(&results, FRESH)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => device.legacy_stream().wait_for(&stream)?,
    }
    assert_eq!(results.read()?, [FRESH; WORDS], "the copy ran before the kernel");
    Ok(())
}

/// The host refills a staging buffer while the upload from it is queued.
fn upload_source_overwritten(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, luck) = (device.stream()?, Luck::new()?);
    let (batch, staging) = (Buffer::filled(WORDS, STALE)?, Pinned::filled(WORDS, FRESH)?);
    stream.upload(&batch, &staging)?;
    match twin {
        Buggy => luck.outlast(&stream)?,
        Fixed => stream.synchronize()?,
    }
    staging.set(FRESH + 1);
    stream.synchronize()?;
    assert_eq!(batch.read()?, [FRESH; WORDS], "the upload took the next batch");
    Ok(())
}

/// The host writes a kernel's input after launching it behind a latch. That works only where a
/// launch returns at once, which CUDA does not promise.
fn launch_assumed_to_return(twin: Twin) -> Result<()> {
    let device = Device::open()?;
    let (stream, latch) = (device.stream()?, Latch::new()?);
    let (input, sum) = (Pinned::filled(WORDS, STALE)?, Buffer::filled(WORDS, 0)?);
    let provide = || {
        input.set(FRESH);
        latch.release();
    };
    if twin == Fixed {
        provide();
    }
    latch.hold(&stream)?;
    stream.add(&sum, &input, &input)?;
    provide();
    stream.synchronize()?;
    assert_eq!(sum.read()?, [2 * FRESH; WORDS], "the kernel ran before its input was written");
    Ok(())
}

/// The host makes no wait at all: it spins on a flag in mapped memory, which another stream sets.
fn flag_on_another_stream(twin: Twin) -> Result<()> {
    check_download(|device, stream, copy, luck| {
        let (signalling, flag) = (device.stream()?, Pinned::filled(1, 0)?);
        copy()?;
        match twin {
            Buggy => luck.outlast(stream)?,
            Fixed => signalling.wait_for(stream)?,
        }
        signalling.fill(&flag, 1)?;
        until(|| flag.get() == [1]);
        // Freeing it would wait for the download.
        std::mem::forget(flag);
        Ok(())
    })
}
