//! Everything about a TaskManager, as one plain value.

use serde::Serialize;

use super::{
    SlotState, TaskManager,
    slot_table::{Entry, SlotTable},
};
use crate::{
    Name, Refusal, Totals,
    memory::{Detail, ManagedUsage, SlotUsage},
    network::NetworkUsage,
    sync::lock,
};

/// Who holds what. The managed figures are of one instant, and the network figures of the next.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Snapshot {
    /// The size of a page and of a network buffer, in bytes.
    pub segment_size: usize,
    /// Managed memory as a whole.
    pub managed: ManagedUsage,
    /// The slots, oldest first.
    pub slots: Vec<SlotSnapshot>,
    /// Network memory.
    pub network: NetworkUsage,
    /// Counts since the start.
    pub totals: Totals,
}

/// One slot and its memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct SlotSnapshot {
    /// Its id, and how its budget is used.
    #[serde(flatten)]
    pub usage: SlotUsage,
    /// The job that it is for.
    pub job: Name,
    /// Its place among the configured slots, if it asked for one.
    pub index: Option<u32>,
    /// Where it is in its life.
    pub state: SlotState,
    /// The tasks in it, by name.
    pub tasks: Vec<Name>,
}

/// See [`TaskManager::pulse`].
#[cfg(feature = "server")]
#[derive(PartialEq)]
pub(crate) struct Pulse {
    pub events: u64,
    refusals: u64,
    tasks: usize,
    managed: [u64; 4],
    network: NetworkUsage,
}

impl Entry {
    fn snapshot(&self, usage: SlotUsage) -> SlotSnapshot {
        let tasks = self.tasks.keys().cloned().collect();
        SlotSnapshot { usage, job: self.job.clone(), index: self.index, state: self.state, tasks }
    }
}

impl SlotTable {
    fn snapshot(&mut self, id: &str) -> Result<SlotSnapshot, Refusal> {
        self.entry(id).map(|entry| entry.snapshot(entry.slot.memory.usage()))
    }
}

impl TaskManager {
    /// Who holds what, as of now.
    pub fn snapshot(&self) -> Snapshot {
        self.look(Detail::Counts)
    }

    /// The same for one slot.
    pub fn slot_snapshot(&self, id: &str) -> Result<SlotSnapshot, Refusal> {
        self.decide(|table| table.snapshot(id))
    }

    /// Allocates a slot and shows it in one step, before any timer can free it.
    #[cfg(feature = "server")]
    pub(crate) fn allocate_and_show(&self, request: super::SlotRequest<'_>) -> Result<SlotSnapshot, Refusal> {
        self.decide(|table| table.allocate(request).and_then(|slot| table.snapshot(slot.id())))
    }

    /// Far cheaper than a snapshot, and differs from its last value if a snapshot would.
    #[cfg(feature = "server")]
    pub(crate) fn pulse(&self) -> Pulse {
        let tasks = lock(&self.0.slots).entries.values().map(|entry| entry.tasks.len()).sum();
        let Totals { events, refusals, .. } = self.0.journal.totals();
        let refusals = refusals.values().sum();
        Pulse { events, refusals, tasks, managed: self.0.memory.pulse(), network: self.0.network.usage() }
    }

    pub(crate) fn look(&self, detail: Detail) -> Snapshot {
        let table = lock(&self.0.slots);
        let keys = table.entries.values().map(|entry| entry.slot.memory.key());
        let (managed, usages) = self.0.memory.usage(keys, detail);
        let slots = table.entries.values().zip(usages).map(|(entry, usage)| entry.snapshot(usage)).collect();
        drop(table);
        Snapshot {
            segment_size: self.0.config.segment_size,
            managed,
            slots,
            network: self.0.network.usage(),
            totals: self.0.journal.totals(),
        }
    }
}
