//! Text is refused with a place in it, or gives faults that are the same when printed and read
//! again, as they are on their way to the shim and into replay lines.

#![no_main]

use cufault_injector::Fault;

libfuzzer_sys::fuzz_target!(|text: &str| match Fault::parse_list(text) {
    Ok(faults) => {
        let printed = faults.iter().map(Fault::to_string).collect::<Vec<_>>().join(";");
        assert!(Fault::parse_list(&printed).is_ok_and(|again| again == faults), "{printed}");
    }
    Err(error) => assert!(text.get(error.span.clone()).is_some(), "{error:?}"),
});
