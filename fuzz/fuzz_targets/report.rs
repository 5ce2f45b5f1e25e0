//! The report reader.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cufault::fuzz_report(bytes));
