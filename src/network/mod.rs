//! Network memory.

pub mod sizing;
