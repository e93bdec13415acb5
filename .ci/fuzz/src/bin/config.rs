//! Any bytes, under either file name, give an answer or an error.

#![no_main]

use segmentry::flink::CheckRequest;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["flink-conf.yaml", "config.yaml"] {
        let (config, config_name) = (Some(bytes.to_vec()), Some(name.into()));
        let _ = CheckRequest { config, config_name, ..CheckRequest::default() }.run();
    }
});
