//! The accounts of every slot and owner, and the free list: all that the one lock guards.

use std::collections::BTreeMap;

use slab::Slab;

use crate::{
    Name,
    arena::{Batch, FreeList},
};

/// The most owners and leases at once, over all slots.
pub(super) const MAX_HANDLES: usize = 100_000;

pub(super) struct Books {
    pub free_list: FreeList,
    pub page_bytes: u64,
    /// Neither in an open slot nor withheld for the pages that outlived a closed one.
    pub unassigned_bytes: u64,
    pub slots: Slab<SlotAccount>,
    /// An owner's key is its mark in the free list's table of holders.
    pub owners: Slab<OwnerAccount>,
    pub handles: usize,
    /// All slots together, whose peak outlasts a slot that comes and goes between two samples.
    pub used: Level,
    pub allocated_pages_total: u64,
    pub allocations_total: u64,
    pub denials_total: u64,
}

pub(super) struct SlotAccount {
    pub name: Name,
    pub total_bytes: u64,
    /// Pages, reservations and shared resources. Above `total_bytes` only by a forced reservation.
    pub used: Level,
    /// Shut down: nothing more is granted, and the account lasts only until its handles are gone.
    pub closed: bool,
    pub owners: BTreeMap<(Kind, Name), usize>,
}

/// Owners and shared resources have separate names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Owner,
    Shared,
}

pub(super) struct OwnerAccount {
    pub name: Name,
    pub kind: Kind,
    pub slot: usize,
    /// For a shared resource, its leases.
    pub handles: usize,
    pub pages: u64,
    /// Pages and reservations.
    pub used: Level,
    pub spilled_bytes: u64,
}

/// A number of bytes and its peaks.
#[derive(Default)]
pub(super) struct Level {
    pub bytes: u64,
    /// The peak since the last sample.
    pub recent_peak: u64,
    earlier_peak: u64,
}

impl Level {
    #[inline]
    fn raise(&mut self, bytes: u64) {
        self.bytes += bytes;
        self.recent_peak = self.recent_peak.max(self.bytes);
    }

    pub fn peak(&self) -> u64 {
        self.earlier_peak.max(self.recent_peak)
    }

    pub fn start_sample(&mut self) {
        (self.earlier_peak, self.recent_peak) = (self.peak(), self.bytes);
    }
}

impl SlotAccount {
    #[inline]
    pub fn available_bytes(&self) -> u64 {
        self.total_bytes.saturating_sub(self.used.bytes)
    }
}

impl Books {
    pub fn new(free_list: FreeList, total_bytes: u64) -> Self {
        Self {
            page_bytes: free_list.mapping().segment_size() as u64,
            free_list,
            unassigned_bytes: total_bytes,
            slots: Slab::new(),
            owners: Slab::new(),
            handles: 0,
            used: Level::default(),
            allocated_pages_total: 0,
            allocations_total: 0,
            denials_total: 0,
        }
    }

    pub fn open_slot(&mut self, name: Name, total_bytes: u64) -> Option<usize> {
        self.unassigned_bytes = self.unassigned_bytes.checked_sub(total_bytes)?;
        let (used, owners) = Default::default();
        Some(self.slots.insert(SlotAccount { name, total_bytes, used, closed: false, owners }))
    }

    /// Returns the slot's budget, less the pages that are still out. False if it was closed already.
    pub fn close_slot(&mut self, slot: usize) -> bool {
        let was_open = !std::mem::replace(&mut self.slots[slot].closed, true);
        if was_open {
            self.unassigned_bytes += self.slots[slot].total_bytes - self.pages_of(slot) * self.page_bytes;
        }
        was_open
    }

    pub fn owners_of(&self, slot: usize) -> impl Iterator<Item = (usize, &OwnerAccount)> {
        self.slots[slot].owners.values().map(|&key| (key, &self.owners[key]))
    }

    pub fn pages_of(&self, slot: usize) -> u64 {
        self.owners_of(slot).map(|(_, owner)| owner.pages).sum()
    }

    /// Adds a handle to the account of that name, opening it if need be.
    pub fn enrol(&mut self, slot: usize, kind: Kind, name: &Name) -> usize {
        let key = *self.slots[slot].owners.entry((kind, name.clone())).or_insert_with(|| {
            let (name, used) = (name.clone(), Level::default());
            self.owners.insert(OwnerAccount {
                name,
                kind,
                slot,
                handles: 0,
                pages: 0,
                used,
                spilled_bytes: 0,
            })
        });
        self.owners[key].handles += 1;
        self.handles += 1;
        key
    }

    /// Removes a handle. The last one closes the account, and returns a shared resource's bytes.
    pub fn withdraw(&mut self, owner: usize) {
        self.handles -= 1;
        self.owners[owner].handles -= 1;
        if self.owners[owner].handles == 0 {
            self.credit(owner, self.owners[owner].used.bytes);
            let account = self.owners.remove(owner);
            self.slots[account.slot].owners.remove(&(account.kind, account.name));
        }
    }

    /// Books `bytes` if the slot is open and has them.
    #[inline]
    pub fn try_charge(&mut self, owner: usize, bytes: u64) -> bool {
        let account = &mut self.owners[owner];
        let slot = &mut self.slots[account.slot];
        if slot.closed || bytes > slot.available_bytes() {
            self.denials_total += 1;
            return false;
        }
        slot.used.raise(bytes);
        account.used.raise(bytes);
        self.used.raise(bytes);
        self.allocations_total += 1;
        true
    }

    /// Books `bytes` whatever the slot has, short of overflowing, and says how many that was.
    pub fn force_charge(&mut self, owner: usize, bytes: u64) -> u64 {
        let account = &mut self.owners[owner];
        let slot = &mut self.slots[account.slot];
        // Half the range is left for what the other slots may yet grant.
        let bytes = bytes.min((u64::MAX / 2).saturating_sub(self.used.bytes));
        slot.used.raise(bytes);
        account.used.raise(bytes);
        self.used.raise(bytes);
        self.allocations_total += 1;
        bytes
    }

    #[inline]
    pub fn credit(&mut self, owner: usize, bytes: u64) {
        let account = &mut self.owners[owner];
        account.used.bytes -= bytes;
        self.used.bytes -= bytes;
        self.slots[account.slot].used.bytes -= bytes;
    }

    /// Books the whole request first, so that it is granted whole or not at all.
    #[inline]
    pub fn try_take_pages(&mut self, owner: usize, count: usize, batch: &mut Batch) -> bool {
        let granted = self.try_charge(owner, (count as u64).saturating_mul(self.page_bytes));
        if granted {
            self.owners[owner].pages += count as u64;
            self.allocated_pages_total += count as u64;
            self.free_list.take(count, owner as u32, batch);
        }
        granted
    }

    #[inline]
    pub fn put_pages(&mut self, owner: usize, count: usize, batch: &mut Batch) {
        let bytes = count as u64 * self.page_bytes;
        self.free_list.put(count, batch);
        self.credit(owner, bytes);
        let account = &mut self.owners[owner];
        account.pages -= count as u64;
        if self.slots[account.slot].closed {
            self.unassigned_bytes += bytes;
        }
    }
}
