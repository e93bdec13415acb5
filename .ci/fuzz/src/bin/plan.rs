//! Any text, as a plan, gives an answer or an error.

#![no_main]

use segmentry::flink::CheckRequest;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let overrides = vec![("taskmanager.numberOfTaskSlots".into(), "2".into())];
    let _ = CheckRequest { plan: Some(text.into()), overrides, ..CheckRequest::default() }.run();
});
