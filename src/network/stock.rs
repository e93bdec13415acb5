//! A pool's idle segments: the fast path.
//!
//! Requests take from the shelf, under a lock that only requesters and the ledger want. Recycled buffers
//! land on a lock-free stack, which is moved to the shelf when that runs low and before any decision.
//! The ledger closes the stack whenever a recycle needs a decision, which sends the recycler to it.

use std::{collections::hash_map::Entry, ops::DerefMut, sync::Arc};

use foldhash::HashMap;

use super::global::Network;
use crate::{
    arena::{self, Home, Keeper},
    sync::{BriefLock, OwnCacheLine},
};

pub(super) type Stock = Home<Store>;
pub(super) type Segment = arena::Segment<Store>;

pub(super) struct Store {
    pub network: Arc<Network>,
    /// Of the pool's account in the ledger.
    pub key: usize,
    /// Locked after the ledger, never before it.
    shelf: OwnCacheLine<BriefLock<Shelf>>,
}

#[derive(Default)]
pub(super) struct Shelf {
    pub idle: Vec<Segment>,
    /// A request must go to the ledger if it finds fewer idle segments than this: 2 if the pool would
    /// replace its last one, 1 if it may overdraw or is destroyed, and otherwise 0.
    pub ask_ledger_below: usize,
    pub granted_total: u64,
    pub dry_total: u64,
    subpartitions: Subpartitions,
}

/// The buffers that are out for a subpartition.
#[derive(Default)]
struct Subpartitions {
    by_segment: HashMap<u32, u32>,
    counts: HashMap<u32, u32>,
    limit: u32,
    /// How many counts have reached the limit.
    saturated: u32,
}

impl Keeper for Store {
    #[cold]
    fn receive(segment: Segment) {
        // The segment may be all that keeps the network alive, and it lets go of it under the lock.
        let network = segment.home().network.clone();
        network.with(|ledger| ledger.recycle(segment));
    }
}

impl Stock {
    pub(super) fn open(network: &Arc<Network>, key: usize, max_per_subpartition: u32) -> Arc<Self> {
        let subpartitions = Subpartitions { limit: max_per_subpartition, ..Subpartitions::default() };
        let shelf = OwnCacheLine(BriefLock::new(Shelf { subpartitions, ..Shelf::default() }));
        Self::new(Store { network: network.clone(), key, shelf }, network.links.clone())
    }

    /// Lends a segment or finds the pool dry, unless that takes a decision.
    #[inline]
    pub(super) fn try_lend(self: &Arc<Self>, subpartition: Option<u32>) -> Option<Option<Segment>> {
        let mut shelf = self.shelf.lock();
        if shelf.idle.len() < 2 {
            self.drain(|segment| shelf.restock(segment));
            if shelf.idle.len() < shelf.ask_ledger_below {
                return None;
            }
        }
        Some(shelf.lend(subpartition))
    }

    /// The shelf, with all that has been recycled so far.
    pub(super) fn shelf(self: &Arc<Self>) -> impl DerefMut<Target = Shelf> {
        let mut shelf = self.shelf.lock();
        self.drain(|segment| shelf.restock(segment));
        shelf
    }

    /// Says whether recycles go to the ledger from now on. One that slipped in before is on the shelf.
    pub(super) fn divert_recycles(self: &Arc<Self>, shelf: &mut Shelf, divert: bool) {
        self.drain_and_set(divert, |segment| shelf.restock(segment));
    }
}

impl Shelf {
    /// Flink's `is_available`. Flink stores it, but between operations it always equals this.
    pub fn is_ready(&self) -> bool {
        !self.idle.is_empty() && self.subpartitions.saturated == 0
    }

    #[inline]
    pub fn lend(&mut self, subpartition: Option<u32>) -> Option<Segment> {
        let Some(segment) = self.idle.pop() else {
            self.dry_total += 1;
            return None;
        };
        self.granted_total += 1;
        if let Some(subpartition) = subpartition {
            self.subpartitions.add(segment.index(), subpartition);
        }
        Some(segment)
    }

    #[inline]
    pub fn restock(&mut self, segment: Segment) {
        self.count_in(&segment);
        self.idle.push(segment);
    }

    /// For a segment that goes to the global pool instead. A pool that was once large gives up its heap too.
    pub fn write_off(&mut self, segment: &Segment) {
        self.count_in(segment);
        self.idle.shrink_to(2 * self.idle.len());
        let by_segment = &mut self.subpartitions.by_segment;
        by_segment.shrink_to(2 * by_segment.len());
    }

    #[inline]
    fn count_in(&mut self, segment: &Segment) {
        if !self.subpartitions.by_segment.is_empty() {
            self.subpartitions.remove(segment.index());
        }
    }
}

impl Subpartitions {
    fn add(&mut self, segment: u32, subpartition: u32) {
        self.by_segment.insert(segment, subpartition);
        let count = self.counts.entry(subpartition).or_default();
        *count += 1;
        self.saturated += u32::from(*count == self.limit);
    }

    fn remove(&mut self, segment: u32) {
        if let Some(subpartition) = self.by_segment.remove(&segment)
            && let Entry::Occupied(mut count) = self.counts.entry(subpartition)
        {
            self.saturated -= u32::from(*count.get() == self.limit);
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
