//! A size that parses prints as one that parses to the same.

#![no_main]

use segmentry::MemorySize;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(size) = text.parse::<MemorySize>() {
        assert_eq!(size.to_string().parse(), Ok(size));
        assert!(size.human().ends_with('B'));
    }
});
