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
mod runtime;
#[cfg(feature = "server")]
pub mod server;
mod size;
mod sync;

pub use arena::{OutOfBounds, SegmentMut, SegmentRef, StartError};
pub use audit::Audit;
pub use journal::{Event, EventKind, Totals};
pub use name::Name;
pub use refusal::{Budget, Code, Holder, Refusal, Shortage, Unit};
#[cfg(feature = "server")]
pub use runtime::jobs;
pub use runtime::{
    Config, NamedOwners, NamedPools, Slot, SlotRequest, SlotSnapshot, SlotState, Snapshot, TaskEnvironment,
    TaskManager,
};
pub use size::{InvalidSize, MemorySize};
