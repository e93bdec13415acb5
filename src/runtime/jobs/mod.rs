//! Jobs: tasks that sort, join or stream records in slots, and the datasets that they read.

mod batch;
mod dataset;
mod error;
mod graph;
mod job;
mod marks;
mod plan;
mod registry;
mod request;
mod snapshot;
mod stream;
mod table;

pub use error::JobError;
pub use registry::Jobs;
use registry::{Context, Turn};
pub use request::{
    Delimiter, GenerateRequest, JobRequest, JoinRequest, KeyType, Period, PlanRequest, SortRequest,
    StreamRequest, UploadOptions,
};
pub use snapshot::{DatasetSnapshot, JobKind, JobSnapshot, JobState, OperatorSnapshot, TaskSnapshot};
pub use table::Download;
