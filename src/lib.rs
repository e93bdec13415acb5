//! Apache Flink's TaskManager memory layer, rebuilt in Rust.

#[cfg(feature = "server")]
pub mod flink;
pub mod network;
mod size;

pub use size::{InvalidSize, MemorySize};
