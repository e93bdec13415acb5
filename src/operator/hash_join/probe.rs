//! The second half of a pass: looks probe records up, or spills them beside their partition.

use std::sync::Arc;

use super::{
    build::Keys,
    lookups::Lookups,
    spilled::Pair,
    table::{Emit, Hash, KeyHasher, Table},
};
use crate::operator::{
    OperatorError,
    error::Result,
    record::{self, Record},
    region::Region,
    spill::{Reader, Spill, Writer},
    workspace::Workspace,
};

/// The most bytes of probe records that wait for their lookups, however large a page is.
const QUEUE_BYTES: usize = 32 << 10;

/// A partition whose build records are on disk.
pub(super) struct Spilled {
    build: Spill,
    build_records: usize,
    keys: Keys,
    probe: Writer,
}

impl Spilled {
    pub fn new(build: Writer, build_records: usize, keys: Keys, workspace: &Workspace) -> Result<Self> {
        let (build, buffer) = build.finish(workspace)?;
        Ok(Self {
            probe: Writer::new(Spill::new(Arc::clone(build.file())), buffer),
            build,
            build_records,
            keys,
        })
    }
}

pub(super) struct Probe {
    hasher: KeyHasher,
    table: Table,
    /// By partition. The others are in the table.
    spilled: Vec<Option<Spilled>>,
    /// One page of copies of the records in `lookups`.
    queue: Region,
    lookups: Lookups,
}

impl Probe {
    pub fn new(hasher: KeyHasher, table: Table, spilled: Vec<Option<Spilled>>, queue: Region) -> Self {
        Self { hasher, table, spilled, queue, lookups: Lookups::new() }
    }

    /// Takes one record. Its matches are emitted in this call or a later one.
    #[inline]
    pub fn push<E: From<OperatorError>>(
        &mut self,
        record: Record,
        workspace: &Workspace,
        emit: &mut impl Emit<E>,
    ) -> Result<(), E> {
        let Some(hash) = self.route(record, workspace)? else { return Ok(()) };
        let (size, capacity) = (record::size(record), self.queue.page_bytes().min(QUEUE_BYTES));
        if size > capacity / 4 {
            return self.look_up_now(hash, record.0, record.1, workspace, emit);
        }
        if self.queue.len() + size > capacity {
            self.flush(workspace, emit)?;
        }
        let offset = self.queue.len();
        self.queue.push(record);
        if self.lookups.start(hash, offset) {
            self.lookups.step(self.queue.rest_of_page(0), &mut self.table, workspace, emit)?;
        }
        Ok(())
    }

    /// Takes all records of `reader`, where they lie in its window.
    pub fn push_all<E: From<OperatorError>>(
        &mut self,
        reader: &mut Reader,
        workspace: &Workspace,
        emit: &mut impl Emit<E>,
    ) -> Result<(), E> {
        let mut scratch = Vec::new();
        loop {
            workspace.check()?;
            let (page, mut offset) = (reader.rest_of_page(), 0);
            while let Some(record) = record::parse(&page[offset..]) {
                if let Some(hash) = self.route(record, workspace)?
                    && self.lookups.start(hash, offset)
                {
                    self.lookups.step(page, &mut self.table, workspace, emit)?;
                }
                offset += record::size(record);
            }
            self.lookups.drain(page, &mut self.table, workspace, emit)?;
            reader.skip(offset);
            // The record that runs on into the next page.
            let Some(record) = reader.next(&mut scratch)? else { return Ok(()) };
            if let Some(hash) = self.route(record, workspace)? {
                self.look_up_now(hash, record.0, record.1, workspace, emit)?;
            }
        }
    }

    /// Returns the hash of a record that is to be looked up. Any other is spilled, or dropped as unmatched.
    #[inline(always)]
    fn route(&mut self, record: Record, workspace: &Workspace) -> Result<Option<Hash>> {
        let hash = self.hasher.hash(record.0);
        let number = hash.partition(self.spilled.len());
        let Some(partition) = &mut self.spilled[number] else { return Ok(Some(hash)) };
        if partition.keys.may_contain(hash) {
            partition.probe.push(record, workspace)?;
        }
        Ok(None)
    }

    #[cold]
    fn look_up_now<E: From<OperatorError>>(
        &mut self,
        hash: Hash,
        key: &[u8],
        value: &[u8],
        workspace: &Workspace,
        emit: &mut impl Emit<E>,
    ) -> Result<(), E> {
        self.table.emit_matches(self.table.find(hash), (key, value), workspace, emit)
    }

    /// Emits the matches of the records that still wait.
    pub fn flush<E: From<OperatorError>>(
        &mut self,
        workspace: &Workspace,
        emit: &mut impl Emit<E>,
    ) -> Result<(), E> {
        self.lookups.drain(self.queue.rest_of_page(0), &mut self.table, workspace, emit)?;
        self.queue.clear();
        Ok(())
    }

    /// Gives all pages back, and returns the partitions that remain to be joined. Nothing may be waiting.
    pub fn finish(self, depth: usize, workspace: &mut Workspace) -> Result<Vec<Pair>> {
        workspace.recycle(self.table.into_regions().into_iter().chain([self.queue]));
        let mut pairs = Vec::new();
        for Spilled { build, build_records, keys, probe } in self.spilled.into_iter().flatten() {
            let (probe, buffer) = probe.finish(workspace)?;
            workspace.recycle([buffer]);
            if probe.len() > 0 {
                pairs.push(Pair { build, build_records, probe, splittable: keys.many, depth });
            }
        }
        Ok(pairs)
    }
}
