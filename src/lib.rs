//! Apache Flink's TaskManager memory layer, rebuilt in Rust.

mod arena;
mod audit;
#[cfg(feature = "server")]
pub mod flink;
mod journal;
pub mod memory;
mod name;
pub mod network;
pub mod operator;
mod refusal;
mod size;
mod sync;

pub use arena::{OutOfBounds, SegmentMut, SegmentRef, StartError};
pub use audit::Audit;
pub use journal::{Event, EventKind, Totals};
pub use name::Name;
pub use refusal::{Budget, Code, Holder, Refusal, Shortage, Unit};
pub use size::{InvalidSize, MemorySize};
