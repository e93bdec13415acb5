//! Who holds what, as plain values.

use serde::Serialize;

use super::{
    ManagedMemory,
    books::{Books, Kind},
};
use crate::Name;

/// What one owner holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct OwnerUsage {
    /// The owner's name.
    pub name: Name,
    /// Pages held.
    pub pages: u64,
    /// Bytes reserved.
    pub reserved_bytes: u64,
    /// Pages and reservations together.
    pub used_bytes: u64,
    /// The most that `used_bytes` has been.
    pub peak_bytes: u64,
    /// Bytes written to disk to make room.
    pub spilled_bytes: u64,
    /// The most that `used_bytes` has been since the last sample.
    #[serde(skip)]
    pub(crate) recent_peak_bytes: u64,
    /// The owner's mark in the table of page holders.
    #[serde(skip)]
    pub(crate) mark: u32,
}

/// A resource that a slot's tasks share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct SharedUsage {
    /// The resource's name.
    pub name: Name,
    /// Its size.
    pub bytes: u64,
    /// How many leases keep it.
    pub leases: usize,
}

/// How one slot's budget is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct SlotUsage {
    /// The slot's id.
    pub id: Name,
    /// The size of its budget.
    pub total_bytes: u64,
    /// What is left of it.
    pub available_bytes: u64,
    /// What forced reservations hold beyond it.
    pub overdraft_bytes: u64,
    /// The most that has been in use at once.
    pub peak_bytes: u64,
    /// Whether nothing is in use.
    pub empty: bool,
    /// Its owners, by name.
    pub owners: Vec<OwnerUsage>,
    /// Its shared resources, by name.
    pub shared: Vec<SharedUsage>,
}

impl SlotUsage {
    /// Pages, reservations and shared resources together.
    pub fn used_bytes(&self) -> u64 {
        self.total_bytes - self.available_bytes + self.overdraft_bytes
    }
}

/// How all managed memory is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct ManagedUsage {
    /// Its size.
    pub total_bytes: u64,
    /// What new slots can have.
    pub unassigned_bytes: u64,
    /// Pages in the mapping.
    pub total_pages: u64,
    /// Pages that no owner holds.
    pub free_pages: u64,
    /// Requests for pages or bytes that were granted.
    pub allocations_total: u64,
    /// Pages that those handed out.
    pub allocated_pages_total: u64,
    /// Requests that were denied, the routine ones that make an operator spill included.
    pub denials_total: u64,
    /// Freed slots whose owners still hold memory. Their pages are not unassigned until they are dropped.
    pub leaked_slots: Vec<SlotUsage>,
    /// The most that has been in use since the last sample, even by owners and slots that are gone.
    #[serde(skip)]
    pub(crate) recent_peak_bytes: u64,
    /// In a sample, the mark of each page's owner, by address.
    #[serde(skip)]
    pub(crate) page_holders: Vec<u32>,
}

impl Books {
    pub fn owner_usage(&self, key: usize) -> OwnerUsage {
        let owner = &self.owners[key];
        OwnerUsage {
            name: owner.name.clone(),
            pages: owner.pages,
            reserved_bytes: owner.used.bytes - owner.pages * self.page_bytes,
            used_bytes: owner.used.bytes,
            peak_bytes: owner.used.peak(),
            spilled_bytes: owner.spilled_bytes,
            recent_peak_bytes: owner.used.recent_peak,
            mark: key as u32,
        }
    }

    pub fn slot_usage(&self, key: usize) -> SlotUsage {
        let slot = &self.slots[key];
        let of_kind = |kind| self.owners_of(key).filter(move |(_, account)| account.kind == kind);
        SlotUsage {
            id: slot.name.clone(),
            total_bytes: slot.total_bytes,
            available_bytes: slot.available_bytes(),
            overdraft_bytes: slot.used.bytes.saturating_sub(slot.total_bytes),
            peak_bytes: slot.used.peak(),
            empty: slot.used.bytes == 0,
            owners: of_kind(Kind::Owner).map(|(key, _)| self.owner_usage(key)).collect(),
            shared: of_kind(Kind::Shared)
                .map(|(_, it)| SharedUsage {
                    name: it.name.clone(),
                    bytes: it.used.bytes,
                    leases: it.handles,
                })
                .collect(),
        }
    }
}

impl ManagedMemory {
    /// Differs from its last value if any owner's figures do.
    #[cfg(feature = "server")]
    pub fn pulse(&self) -> [u64; 4] {
        let books = self.books();
        [books.allocations_total, books.denials_total, books.used.bytes, books.handles as u64]
    }

    /// The usage of the whole and of each of `slots`, all of one instant.
    pub fn usage(
        &self,
        slots: impl Iterator<Item = usize>,
        detail: Detail,
    ) -> (ManagedUsage, Vec<SlotUsage>) {
        let mut books = self.books();
        let leaked = books.slots.iter().filter(|(_, slot)| slot.closed && slot.used.bytes > 0);
        let managed = ManagedUsage {
            total_bytes: self.total_bytes,
            unassigned_bytes: books.unassigned_bytes,
            total_pages: self.mapping.segment_count().into(),
            free_pages: books.free_list.free().len() as u64,
            allocations_total: books.allocations_total,
            allocated_pages_total: books.allocated_pages_total,
            denials_total: books.denials_total,
            leaked_slots: leaked.map(|(key, _)| books.slot_usage(key)).collect(),
            recent_peak_bytes: books.used.recent_peak,
            page_holders: if detail == Detail::Counts {
                Vec::new()
            } else {
                books.free_list.holders().to_vec()
            },
        };
        let slots = slots.map(|key| books.slot_usage(key)).collect();
        if detail == Detail::Sample {
            books.used.start_sample();
            books.owners.iter_mut().for_each(|(_, owner)| owner.used.start_sample());
        }
        (managed, slots)
    }
}

/// How much a look at the books takes.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the dashboard draws a map"))]
pub(crate) enum Detail {
    Counts,
    /// Also the holder of each segment.
    Map,
    /// Also starts the next period of recent peaks, so only the sampler asks for it.
    Sample,
}
