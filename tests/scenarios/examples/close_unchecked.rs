//! `close::waits_for_its_stream` without its assertion, so it can't notice a skipped sync.

use std::time::Duration;

use cufault_scenarios::{Device, PoolBuffer, Result};

fn main() -> Result<()> {
    let device = Device::open()?;
    let stream = device.stream()?;
    let buffer = PoolBuffer::new(&stream, 1024)?;
    stream.sleep(Duration::from_millis(200))?;
    buffer.close()
}
