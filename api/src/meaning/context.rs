//! Which driver calls fail once their context is dead.

use super::among;
use crate::Symbol;

/// The exceptions to `SURVIVE`.
#[rustfmt::skip]
pub(super) static FAIL: &[&str] = &[
    "cuGraphInstantiate*", "cuGraphLaunch", "cuGraphUpload",
];

/// The calls that the real driver still answers after an illegal address.
#[rustfmt::skip]
pub(super) static SURVIVE: &[&str] = &[
    "cuInit", "cuDriverGetVersion", "cuGet*", "cuDevice*", "cuGraph*", "cuUserObject*",
    "cuCtxCreate", "cuCtxDestroy", "cuCtxGetCurrent", "cuCtxSetCurrent", "cuCtxPushCurrent",
    "cuCtxPopCurrent", "cuCtxGetDevice", "cuThreadExchangeStreamCaptureMode", "cuLogs*",
    "cuCoredump*", "cuCheckpoint*",
];

pub(super) fn needed_by(symbol: Symbol) -> bool {
    among(symbol, FAIL) || !among(symbol, SURVIVE)
}
