//! What real Flink makes of a config and a job, worked out with no JVM.
#![allow(dead_code)]

mod config;
mod error;
mod model;

pub use config::{Config, ConfigFile, MAX_CONFIG_BYTES, Notice, NoticeKind, Origin, Version};
pub use error::{CheckError, Lines, Refusal, RefusalCode, Suspect};
pub use model::{ConsumerShare, Explained, Figure, MemoryModel, SlotSplit, Source};
