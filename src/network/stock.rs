//! A pool's idle segments: the fast path.
//!
//! Requests take from the shelf, under a lock that only requesters and the ledger want. Recycled buffers
//! land on a lock-free stack, which is moved to the shelf when that runs low and before any decision.
//! The ledger closes the stack whenever a recycle needs a decision, which sends the recycler to it.

use std::{collections::hash_map::Entry, sync::Arc};

use foldhash::HashMap;

use super::global::Network;
use crate::{
    arena::{Homing, Linked, ReturnStack, Segment},
    sync::{Mutex, MutexGuard, lock},
};

/// A segment, and the pool that it has been given to.
pub(super) struct Loan {
    pub segment: Segment,
    /// `None` in the global pool. It travels with the segment, so a trip touches no reference count.
    pub stock: Option<Arc<Stock>>,
    pub subpartition: Option<u32>,
}

pub(super) type Node = Linked<Loan>;

impl Loan {
    #[inline]
    pub fn stock(&self) -> &Arc<Stock> {
        self.stock.as_ref().expect("only a pool lends segments")
    }
}

impl Homing for Loan {
    #[inline]
    fn home(&self) -> &ReturnStack<Self> {
        &self.stock().returned
    }
}

pub(super) struct Stock {
    pub network: Arc<Network>,
    /// Of the pool's account in the ledger.
    pub key: usize,
    /// Locked after the ledger, never before it.
    shelf: Mutex<Shelf>,
    returned: ReturnStack<Loan>,
}

#[derive(Default)]
pub(super) struct Shelf {
    pub idle: Vec<Node>,
    /// A request must go to the ledger if it finds fewer idle segments than this: 2 if the pool would
    /// replace its last one, 1 if it may overdraw or is destroyed, and otherwise 0.
    pub ask_ledger_below: usize,
    pub granted_total: u64,
    pub dry_total: u64,
    out_by_subpartition: HashMap<u32, u32>,
    max_per_subpartition: u32,
    /// How many subpartitions have their maximum out.
    saturated: u32,
}

impl Stock {
    pub fn new(network: Arc<Network>, key: usize, max_per_subpartition: u32) -> Arc<Self> {
        let shelf = Mutex::new(Shelf { max_per_subpartition, ..Shelf::default() });
        Arc::new(Self { network, key, shelf, returned: ReturnStack::new() })
    }

    /// Lends a segment or finds the pool dry, unless that takes a decision.
    #[inline]
    pub fn try_lend(&self, subpartition: Option<u32>) -> Option<Option<Node>> {
        let mut shelf = lock(&self.shelf);
        if shelf.idle.len() < 2 {
            self.returned.drain(|node| shelf.restock(node));
            if shelf.idle.len() < shelf.ask_ledger_below {
                return None;
            }
        }
        Some(shelf.lend(subpartition))
    }

    /// The shelf, with all that has been recycled so far.
    pub fn shelf(&self) -> MutexGuard<'_, Shelf> {
        let mut shelf = lock(&self.shelf);
        self.returned.drain(|node| shelf.restock(node));
        shelf
    }

    /// Says whether recycles go to the ledger from now on. One that slipped in before is on the shelf.
    pub fn divert_recycles(&self, shelf: &mut Shelf, divert: bool) {
        self.returned.drain_and_set(divert, |node| shelf.restock(node));
    }
}

impl Shelf {
    /// Flink's `is_available`. Flink stores it, but between operations it always equals this.
    pub fn is_ready(&self) -> bool {
        !self.idle.is_empty() && self.saturated == 0
    }

    #[inline]
    pub fn lend(&mut self, subpartition: Option<u32>) -> Option<Node> {
        let Some(mut node) = self.idle.pop() else {
            self.dry_total += 1;
            return None;
        };
        node.segment.clear();
        node.subpartition = subpartition;
        self.granted_total += 1;
        if let Some(subpartition) = subpartition {
            self.count_out(subpartition);
        }
        Some(node)
    }

    #[inline]
    pub fn restock(&mut self, node: Node) {
        self.count_in(&node);
        self.idle.push(node);
    }

    #[inline]
    pub fn count_in(&mut self, node: &Node) {
        if let Some(subpartition) = node.subpartition
            && let Entry::Occupied(mut out) = self.out_by_subpartition.entry(subpartition)
        {
            self.saturated -= u32::from(*out.get() == self.max_per_subpartition);
            *out.get_mut() -= 1;
            if *out.get() == 0 {
                out.remove();
            }
        }
    }

    fn count_out(&mut self, subpartition: u32) {
        let out = self.out_by_subpartition.entry(subpartition).or_default();
        *out += 1;
        self.saturated += u32::from(*out == self.max_per_subpartition);
    }
}
