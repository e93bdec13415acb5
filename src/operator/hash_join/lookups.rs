//! Overlaps the cache misses of successive lookups.

use super::table::{Hash, Slot, Table};
use crate::operator::{OperatorError, error::Result, record, workspace::Workspace};

/// How many later lookups start while one waits for its slot, and as many again while it waits for its record.
const STAGE: usize = 8;
const CAPACITY: usize = 4 * STAGE;

#[derive(Clone, Copy, Default)]
struct Lookup {
    hash: Hash,
    slot: Slot,
    /// Where the probe record is.
    offset: usize,
}

/// Lookups under way, for probe records that stay in one slice until [`drain`](Self::drain).
#[derive(Default)]
pub(super) struct Lookups {
    ring: [Lookup; CAPACITY],
    started: usize,
}

impl Lookups {
    /// Starts a lookup for the record at `offset` of `probes`, and takes two earlier ones a step further.
    #[inline]
    pub fn start<E: From<OperatorError>>(
        &mut self,
        (hash, offset): (Hash, usize),
        probes: &[u8],
        table: &mut Table,
        workspace: &Workspace,
        emit: &mut impl FnMut(&[u8], &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let newest = self.started;
        self.started += 1;
        self.ring[newest % CAPACITY] = Lookup { hash, slot: Slot::EMPTY, offset };
        table.prefetch_slot(hash);
        if let Some(number) = newest.checked_sub(STAGE) {
            self.find(number, table);
        }
        match newest.checked_sub(2 * STAGE) {
            Some(number) => self.finish(number, probes, table, workspace, emit),
            None => Ok(()),
        }
    }

    /// Completes every lookup.
    pub fn drain<E: From<OperatorError>>(
        &mut self,
        probes: &[u8],
        table: &mut Table,
        workspace: &Workspace,
        emit: &mut impl FnMut(&[u8], &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let count = std::mem::take(&mut self.started);
        (count.saturating_sub(STAGE)..count).for_each(|number| self.find(number, table));
        (count.saturating_sub(2 * STAGE)..count)
            .try_for_each(|number| self.finish(number, probes, table, workspace, emit))
    }

    #[inline]
    fn find(&mut self, number: usize, table: &Table) {
        let lookup = &mut self.ring[number % CAPACITY];
        lookup.slot = table.find(lookup.hash);
    }

    #[inline]
    fn finish<E: From<OperatorError>>(
        &self,
        number: usize,
        probes: &[u8],
        table: &mut Table,
        workspace: &Workspace,
        emit: &mut impl FnMut(&[u8], &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Lookup { slot, offset, .. } = self.ring[number % CAPACITY];
        let probe = record::parse(&probes[offset..]).expect("the record was whole when its lookup started");
        table.emit_matches(slot, probe, workspace, emit)
    }
}
