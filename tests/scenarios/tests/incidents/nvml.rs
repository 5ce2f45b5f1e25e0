//! New hardware lacks some queries, which is no failure. A lost GPU is one.

use cufault_scenarios::nvml::{Error, Gpu};
use cufault_scenarios::{Result, skip};

fn assert_plausible(milliwatts: u32) {
    assert!((1..5_000_000).contains(&milliwatts), "no GPU draws {milliwatts} mW");
}

#[test]
fn power_old() -> Result<()> {
    assert_plausible(Gpu::first()?.milliwatts()?);
    Ok(())
}

#[test]
fn power_new() -> Result<()> {
    match Gpu::first()?.milliwatts() {
        Err(Error::NOT_SUPPORTED) => skip!("this GPU does not report its power"),
        milliwatts => assert_plausible(milliwatts?),
    }
    Ok(())
}
