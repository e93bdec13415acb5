//! Refusals of managed memory, worded under the lock that decided them.

use super::books::Books;
use crate::{Budget, Code, MemorySize, Name, Refusal, Shortage, Unit};

/// What an owner asked for.
#[derive(Clone, Copy)]
pub(super) enum Request {
    Pages(u64),
    /// The fewest pages that an operator can work in.
    Minimum(u64),
    Bytes(u64),
    Shared(u64),
}

impl Books {
    pub fn ensure_open(&self, slot: usize) -> Result<(), Refusal> {
        let slot = &self.slots[slot];
        match slot.closed {
            false => Ok(()),
            true => Err(Refusal::new(
                Code::SlotNotFound,
                format!("Memory manager has been shut down. Slot {:?} is freed.", slot.name),
            )),
        }
    }

    /// Explains why `owner` was just denied.
    #[cold]
    pub fn refuse(&self, owner: usize, request: Request) -> Refusal {
        let owner = &self.owners[owner];
        if let Err(closed) = self.ensure_open(owner.slot) {
            return closed;
        }
        let slot = &self.slots[owner.slot];
        let (unit, unit_bytes, requested) = match request {
            Request::Pages(count) | Request::Minimum(count) => (Unit::Pages, self.page_bytes, count),
            Request::Bytes(bytes) | Request::Shared(bytes) => (Unit::Bytes, 1, bytes),
        };
        let (free, total) = (slot.available_bytes() / unit_bytes, slot.total_bytes / unit_bytes);
        let shortage = Shortage {
            budget_id: Some(slot.name.clone()),
            needed_bytes: requested.checked_mul(unit_bytes).and_then(|b| b.checked_add(slot.used.bytes)),
            ..Shortage::new(Budget::Slot, &owner.name, unit, requested, free)
        }
        .held_by(self.owners_of(owner.slot).map(|(_, holder)| (&holder.name, holder.used.bytes)));

        let insufficient = Code::InsufficientManagedMemory;
        let (code, opening) = match request {
            Request::Minimum(_) => {
                let bytes = MemorySize(requested.saturating_mul(unit_bytes)).human();
                let opening =
                    format!("Too few memory segments provided: the minimum is {requested} pages ({bytes}).");
                (Code::BelowMinimumMemory, opening)
            }
            Request::Pages(_) if requested > total => (
                Code::ExceedsSlotPages,
                format!("Cannot allocate more segments {requested} than the max number {total}."),
            ),
            Request::Pages(_) => (insufficient, format!("Could not allocate {requested} pages.")),
            Request::Bytes(_) => (
                insufficient,
                format!("Could not allocate {requested} bytes, only {free} bytes are remaining."),
            ),
            // Flink's grammar, which is what its users search for.
            Request::Shared(_) => {
                (insufficient, format!("Could not created the shared memory resource of size {requested}."))
            }
        };
        Refusal::short(code, format_args!("{opening}"), shortage)
    }

    /// Explains why a slot of `bytes` could not be opened.
    pub fn refuse_slot(&self, slot: &Name, bytes: u64, total_bytes: u64) -> Refusal {
        let holders = self.slots.iter().map(|(key, holder)| match holder.closed {
            false => (&holder.name, holder.total_bytes),
            true => (&holder.name, self.pages_of(key) * self.page_bytes),
        });
        let shortage = Shortage {
            needed_bytes: (total_bytes - self.unassigned_bytes).checked_add(bytes),
            ..Shortage::new(Budget::Managed, slot, Unit::Bytes, bytes, self.unassigned_bytes)
        };
        let opening = format_args!("Cannot allocate the requested resources. Slot");
        Refusal::short(Code::InsufficientSlotBudget, opening, shortage.held_by(holders))
    }
}
