//! Any log can be read, and its counts are ones that verdicts can be worked out from.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let evidence = cufault_injector::journal::read_log(bytes);
    for firing in &evidence.firings {
        assert!(firing.call.count > 0 && firing.inert <= firing.call.count, "{firing:?}");
    }
    let counts = evidence.calls.iter().chain(&evidence.holds).map(|call| call.count);
    assert!(counts.map(u128::from).sum::<u128>() <= u64::MAX.into());
});
