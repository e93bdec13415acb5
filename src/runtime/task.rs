//! A task's place in a slot.

use super::{Slot, TaskManager};
use crate::{
    Name,
    memory::{LeakReport, MemoryManager},
    network::NetworkBufferPool,
};

/// What a task works with. The task is in its slot, and keeps it from being removed, until this is dropped.
#[must_use]
pub struct TaskEnvironment {
    pub(super) task_manager: TaskManager,
    pub(super) slot: Slot,
    pub(super) name: Name,
    pub(super) exited: bool,
}

impl TaskEnvironment {
    /// The task's name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The memory manager of the task's slot.
    pub fn memory(&self) -> &MemoryManager {
        self.slot.memory()
    }

    /// The TaskManager's network buffers.
    pub fn network(&self) -> &NetworkBufferPool {
        self.task_manager.network()
    }

    /// Leaves the slot. If that was releasing and is now removed, reports what was still held in it.
    pub fn exit(mut self) -> Option<LeakReport> {
        self.leave()
    }

    fn leave(&mut self) -> Option<LeakReport> {
        if std::mem::replace(&mut self.exited, true) {
            return None;
        }
        self.task_manager.with_slots(|table| table.remove_task(self.slot.id(), &self.name)).0
    }
}

impl Drop for TaskEnvironment {
    fn drop(&mut self) {
        self.leave();
    }
}
