//! Injects a fault for one block, as a test of an error path would.

use cufault_scenarios::{Buffer, Device, Injection, Result, testkit};

fn main() -> Result<()> {
    // Before the first allocation, after which cudarc keeps the driver's own pointer.
    testkit::hook("cuMemAlloc")?;
    let device = Device::open()?;
    Buffer::filled(16, 0)?;

    let injection = Injection::new("cuMemAlloc:fail=OUT_OF_MEMORY")?;
    let refused = Buffer::filled(16, 0).err().map(|error| format!("{error:#}"));
    println!("in the block: {}", refused.as_deref().unwrap_or("allocated"));
    let context = &*device;
    let elsewhere = std::thread::scope(|scope| {
        scope.spawn(|| context.bind().and_then(|()| Buffer::filled(16, 0)).is_ok()).join()
    });
    println!("another thread allocates: {}", elsewhere.unwrap_or(false));
    println!("fired: {}", injection.fired());
    injection.assert_fired();

    println!("after the block allocates: {}", Buffer::filled(16, 0).is_ok());
    println!("{}", Injection::new("cuMemAloc:skip").expect_err("the call is mistyped"));
    Ok(())
}
