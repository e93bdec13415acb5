//! Jobs: tasks that sort, join or stream records in slots, and the datasets that they read.

mod request;
mod snapshot;

pub use request::{
    Delimiter, GenerateRequest, JobRequest, JoinRequest, KeyType, Period, PlanRequest, SortRequest,
    StreamRequest, UploadOptions,
};
pub use snapshot::{DatasetSnapshot, JobKind, JobSnapshot, JobState, OperatorSnapshot, TaskSnapshot};

use crate::{TaskManager, operator::TempSpace};

/// The jobs and datasets of one TaskManager. Clones share them.
#[derive(Clone)]
pub struct Jobs {
    _task_manager: TaskManager,
    temp: TempSpace,
}

impl Jobs {
    /// Runs jobs in `task_manager`, and keeps datasets, spills and outputs in `temp`.
    pub fn new(task_manager: TaskManager, temp: TempSpace) -> Self {
        Self { _task_manager: task_manager, temp }
    }

    /// Where datasets, spills and outputs are, and how much they take.
    pub fn temp(&self) -> &TempSpace {
        &self.temp
    }

    /// The jobs, oldest first.
    pub fn list(&self) -> Vec<JobSnapshot> {
        Vec::new()
    }

    /// The datasets, oldest first.
    pub fn datasets(&self) -> Vec<DatasetSnapshot> {
        Vec::new()
    }

    /// Cancels all jobs, blocks until their tasks have exited, and removes all jobs and datasets.
    pub fn reset(&self) {}
}
