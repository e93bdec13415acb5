//! Flink's `TaskSlotTable`: which slots exist, in what state, and with which tasks.
//!
//! The table is used under a lock that snapshots take, so whatever may call out (the journal, a task's
//! cancellation, dropping handles) is left in `aftermath` to be done after unlocking.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;

use super::{Config, NamedOwners, Slot, SlotRequest, SlotState};
use crate::{
    Code, MemorySize, Name, Refusal,
    memory::{LeakReport, ManagedMemory},
    name::FreshNames,
};

/// The most slots at once. The budget alone is no limit, since a slot may have size 0.
const MAX_SLOTS: usize = 10_000;

pub(super) type Cancel = Box<dyn FnOnce() + Send>;

pub(super) struct SlotTable {
    pub entries: IndexMap<Name, Entry, foldhash::fast::RandomState>,
    pub aftermath: Vec<Aftermath>,
    config: Config,
    memory: Arc<ManagedMemory>,
    started: Instant,
    skipped: Duration,
    fresh_ids: FreshNames,
}

pub(super) struct Entry {
    pub slot: Slot,
    pub job: Name,
    pub index: Option<u32>,
    pub state: SlotState,
    /// `None` once a task has been told to stop.
    pub tasks: BTreeMap<Name, Option<Cancel>>,
    /// On the table's clock. It counts only in the state `Allocated`.
    deadline: Duration,
}

pub(super) enum Aftermath {
    Announce(Name, String),
    Cancel(Cancel),
    Removed(Slot, LeakReport),
}

impl SlotTable {
    pub fn new(config: Config, memory: Arc<ManagedMemory>) -> Self {
        let (entries, aftermath, skipped) = Default::default();
        Self {
            entries,
            aftermath,
            config,
            memory,
            started: Instant::now(),
            skipped,
            fresh_ids: FreshNames::default(),
        }
    }

    pub fn entry(&mut self, id: &str) -> Result<&mut Entry, Refusal> {
        let missing = || Refusal::new(Code::SlotNotFound, format!("Could not find slot for {id:?}."));
        self.entries.get_mut(id).ok_or_else(missing)
    }

    pub fn allocate(&mut self, request: SlotRequest<'_>) -> Result<Slot, Refusal> {
        let SlotRequest { id, job, managed_memory, index, inactive } = request;
        let job = Name::new("job", job.unwrap_or("default"))?;
        let bytes = managed_memory.unwrap_or(self.config.default_slot_bytes());
        if let Some(index) = index.filter(|&index| index >= self.config.slots) {
            return Err(Refusal::invalid(format!("index must be below {}, not {index}.", self.config.slots)));
        }
        let id = id.map_or_else(|| Ok(self.fresh_id()), |id| Name::new("id", id))?;
        if let Some(entry) = self.entries.get(&id) {
            return entry.retry(&job, bytes, index);
        }
        if let Some(index) = index
            && let Some((other, _)) = self.entries.iter().find(|(_, entry)| entry.index == Some(index))
        {
            return Err(Refusal::new(Code::SlotOccupied, format!("Slot {other:?} has the index {index}.")));
        }
        if self.entries.len() >= MAX_SLOTS {
            return Err(Refusal::limit("slots", MAX_SLOTS));
        }

        let memory = self.memory.assign(id.clone(), bytes)?;
        let slot = Slot { named: Arc::new(NamedOwners::new(memory.clone())), memory };
        self.announce(&id, format!("Slot {id:?} was allocated with {}.", MemorySize(bytes).human()));
        let state = if inactive { SlotState::Allocated } else { SlotState::Active };
        let (tasks, deadline) = (BTreeMap::new(), self.next_deadline());
        self.entries.insert(id, Entry { slot: slot.clone(), job, index, state, tasks, deadline });
        Ok(slot)
    }

    /// Makes the slot `Active`, or `Allocated` with its timer started afresh.
    pub fn set_state(&mut self, id: &str, state: SlotState) -> Result<(), Refusal> {
        let deadline = self.next_deadline();
        let entry = self.entry(id)?;
        if entry.state == SlotState::Releasing {
            let detail = format!("Slot {id:?} has been freed, and waits for its tasks to exit.");
            return Err(Refusal::new(Code::SlotReleasing, detail));
        }
        entry.deadline = deadline;
        if mem::replace(&mut entry.state, state) != state {
            let id = entry.slot.id().clone();
            self.announce(&id, format!("Slot {id:?} is now {}.", <&str>::from(state)));
        }
        Ok(())
    }

    /// Removes the slot, or cancels its tasks and leaves that to the last of them.
    pub fn free(&mut self, id: &str) -> Result<Option<LeakReport>, Refusal> {
        let entry = self.entry(id)?;
        let slot = entry.slot.clone();
        if entry.tasks.is_empty() {
            self.entries.shift_remove(id);
            let (report, _) = slot.memory.close();
            self.aftermath.push(Aftermath::Removed(slot, report.clone()));
            return Ok(Some(report));
        }
        if mem::replace(&mut entry.state, SlotState::Releasing) != SlotState::Releasing {
            let cancels: Vec<_> = entry.tasks.values_mut().filter_map(Option::take).collect();
            self.announce(slot.id(), format!("Slot {id:?} is releasing, and its tasks are cancelled."));
            self.aftermath.extend(cancels.into_iter().map(Aftermath::Cancel));
        }
        Ok(None)
    }

    pub fn add_task(&mut self, id: &str, task: &Name, cancel: &mut Option<Cancel>) -> Result<Slot, Refusal> {
        let entry = self.entry(id)?;
        if entry.state != SlotState::Active {
            let detail = format!("No active slot: slot {id:?} is {}.", <&str>::from(entry.state));
            return Err(Refusal::new(Code::SlotNotActive, detail));
        }
        if entry.tasks.contains_key(task) {
            return Err(Refusal::new(Code::TaskExists, format!("Slot {id:?} has a task {task:?}.")));
        }
        entry.tasks.insert(task.clone(), cancel.take());
        Ok(entry.slot.clone())
    }

    /// Gives the task's cancellation back, to be dropped after unlocking.
    pub fn remove_task(&mut self, id: &str, task: &Name) -> (Option<LeakReport>, Option<Cancel>) {
        let Some(entry) = self.entries.get_mut(id) else { return (None, None) };
        let cancel = entry.tasks.remove(task).flatten();
        let report = if entry.state == SlotState::Releasing { self.free(id).ok().flatten() } else { None };
        (report, cancel)
    }

    /// Moves the clock on by `skip`, and frees the slots whose time is up.
    pub fn expire(&mut self, skip: Duration) {
        self.skipped = self.skipped.saturating_add(skip);
        let now = self.now();
        let is_due = |entry: &&Entry| entry.state == SlotState::Allocated && entry.deadline <= now;
        let due: Vec<_> = self.entries.values().filter(is_due).map(|entry| entry.slot.id().clone()).collect();
        for id in due {
            let timeout = self.config.slot_timeout;
            self.announce(
                &id,
                format!("The slot {id:?} has timed out: it was not activated in {timeout:?}."),
            );
            self.free(&id).expect("the slot is in the table");
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed().saturating_add(self.skipped)
    }

    fn next_deadline(&self) -> Duration {
        self.now().saturating_add(self.config.slot_timeout)
    }

    fn fresh_id(&mut self) -> Name {
        self.fresh_ids.next("slot", |id| self.entries.contains_key(id))
    }

    fn announce(&mut self, slot: &Name, message: String) {
        self.aftermath.push(Aftermath::Announce(slot.clone(), message));
    }
}

impl Entry {
    fn retry(&self, job: &Name, bytes: u64, index: Option<u32>) -> Result<Slot, Refusal> {
        let size = self.slot.memory.total_bytes();
        let difference = if self.job != *job {
            format!("for the job {:?}", self.job)
        } else if size != bytes {
            format!("with a managed_memory of {}", MemorySize(size))
        } else if index.is_some() && index != self.index {
            "with another index".to_owned()
        } else {
            return Ok(self.slot.clone());
        };
        Err(Refusal::new(Code::SlotConflict, format!("Slot {:?} exists {difference}.", self.slot.id())))
    }
}
