//! The hash table over the build records that are in memory.

use std::{
    hash::{BuildHasher, Hasher},
    mem,
    ops::Range,
};

use crate::operator::{
    OperatorError,
    error::Result,
    region::{LOOKAHEAD, Region},
    workspace::{ADDRESS_BITS, Workspace},
};
use crate::record::{self, Record};

/// What the index takes for each record: two slots, and a link in case its key is a duplicate.
pub(super) const INDEX_BYTES: usize = 2 * size_of::<Slot>() + size_of::<Link>();

/// What a table takes for so many `records`, which have `record_bytes` together.
pub(super) fn table_bytes(record_bytes: u64, records: usize) -> u64 {
    record_bytes + records as u64 * INDEX_BYTES as u64
}

/// How many insertions wait for their slot to reach the cache.
const WAITING: usize = 16;

/// Takes the key, the build value and the probe value of a pair.
pub(super) trait Emit<E>: FnMut(&[u8], &[u8], &[u8]) -> Result<(), E> {}

impl<E, F: FnMut(&[u8], &[u8], &[u8]) -> Result<(), E>> Emit<E> for F {}

/// A hash function with a random seed, so that each pass splits keys anew and no input is slow by design.
#[derive(Clone, Default)]
pub(super) struct KeyHasher(foldhash::quality::RandomState);

impl KeyHasher {
    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        let mut hasher = self.0.build_hasher();
        hasher.write(key);
        Hash(hasher.finish())
    }
}

/// A key's hash. Its low bits are the tag, the next choose the partition, and the top ones the slot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Hash(u64);

impl Hash {
    /// `count` is a power of two.
    #[inline(always)]
    pub fn partition(self, count: usize) -> usize {
        (self.0 >> (u64::BITS - Slot::TAG_SHIFT)) as usize & (count - 1)
    }

    #[inline(always)]
    fn slot(self, count: usize) -> usize {
        ((u128::from(self.0) * count as u128) >> u64::BITS) as usize
    }

    /// Never zero, so that an occupied slot never looks empty.
    #[inline(always)]
    fn tag(self) -> u64 {
        (self.0 | 1) << Slot::TAG_SHIFT
    }
}

/// Empty, or a tag with either a record's address or the number of a [`Link`].
#[derive(Clone, Copy, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(super) struct Slot(u64);

impl Slot {
    pub const EMPTY: Self = Self(0);
    const LINKED: u64 = 1 << ADDRESS_BITS;
    const TAG_SHIFT: u32 = ADDRESS_BITS + 1;

    #[inline(always)]
    fn target(self) -> usize {
        (self.0 & (Self::LINKED - 1)) as usize
    }

    #[inline(always)]
    fn is_linked(self) -> bool {
        self.0 & Self::LINKED != 0
    }
}

/// A record's address, and what its slot held before it.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Link {
    at: u64,
    rest: Slot,
}

/// Open addressing with linear probing, at most half full.
///
/// Records whose tags meet share one slot, so duplicates never crowd their neighbours and an insertion
/// compares no keys.
pub(super) struct Table {
    records: Region,
    /// The slots, and after them the links.
    index: Region,
    slot_count: usize,
    average_bytes: usize,
    scratch: Vec<u8>,
}

impl Table {
    /// Indexes the `count` records in `ranges` of `records`. `index` has [`INDEX_BYTES`] for each.
    pub fn build(
        records: Region,
        ranges: &[Range<usize>],
        count: usize,
        mut index: Region,
        hasher: &KeyHasher,
        workspace: &mut Workspace,
    ) -> Result<Self> {
        // A sparser table mispredicts fewer branches, so it takes twice the slots if there are pages for them.
        let sparse = workspace.reserve(&mut index, count * (INDEX_BYTES + 2 * size_of::<Slot>()));
        let slot_count = if sparse { 4 * count } else { 2 * count };
        index.extend_by(slot_count * size_of::<Slot>()).for_each(|slots| slots.fill(0));
        let average_bytes = ranges.iter().map(Range::len).sum::<usize>() / count.max(1);
        let mut table = Self { records, index, slot_count, average_bytes, scratch: Vec::new() };

        let (mut waiting, mut seen) = ([(Hash::default(), 0); WAITING], 0);
        for range in ranges {
            let mut at = range.start;
            while at < range.end {
                workspace.check()?;
                table.records.prefetch(at + LOOKAHEAD * average_bytes, average_bytes);
                let header = table.records.header(at);
                let hash = hasher.hash(table.records.key_part(at, 0, header.key_len, &mut table.scratch));
                table.prefetch_slot(hash);
                let (due_hash, due_at) = mem::replace(&mut waiting[seen % WAITING], (hash, at));
                if seen >= WAITING {
                    table.insert(due_hash, due_at);
                }
                seen += 1;
                at += header.size();
            }
        }
        waiting.into_iter().take(seen).for_each(|(hash, at)| table.insert(hash, at));
        Ok(table)
    }

    #[inline(always)]
    fn insert(&mut self, hash: Hash, at: usize) {
        let (position, rest) = self.search(hash);
        let target = match rest {
            Slot::EMPTY => at as u64,
            _ => Slot::LINKED | self.index.push_item(Link { at: at as u64, rest }) as u64,
        };
        self.index.set_item(position, Slot(hash.tag() | target));
    }

    /// The first slot from the hash's own on that is empty or has its tag, with its position.
    #[inline(always)]
    fn search(&self, hash: Hash) -> (usize, Slot) {
        let mut position = hash.slot(self.slot_count);
        loop {
            let slot: Slot = self.index.item(position);
            if (slot.0 ^ hash.tag()) >> Slot::TAG_SHIFT == 0 || slot == Slot::EMPTY {
                return (position, slot);
            }
            position = if position + 1 == self.slot_count { 0 } else { position + 1 };
        }
    }

    /// The first step of a lookup.
    #[inline(always)]
    pub fn prefetch_slot(&self, hash: Hash) {
        self.index.prefetch_item::<Slot>(hash.slot(self.slot_count));
    }

    /// The second step.
    #[inline(always)]
    pub fn find(&self, hash: Hash) -> Slot {
        if self.slot_count == 0 { Slot::EMPTY } else { self.search(hash).1 }
    }

    /// The third step: asks the cache for the start of what `slot` points to.
    #[inline(always)]
    pub fn prefetch_target(&self, slot: Slot) {
        if slot.is_linked() {
            self.index.prefetch_item::<Link>(slot.target());
        } else {
            self.records.prefetch_item::<u8>(slot.target());
        }
    }

    /// The fourth step: asks for the whole of the first record, and for what follows it.
    #[inline(always)]
    pub fn prefetch_record(&self, slot: Slot) {
        let Link { at, rest } = self.follow(slot);
        self.records.prefetch(at as usize, self.average_bytes);
        if rest.is_linked() {
            self.index.prefetch_item::<Link>(rest.target());
        } else if rest != Slot::EMPTY {
            self.records.prefetch(rest.target(), self.average_bytes);
        }
    }

    /// The first record of `slot`, and the others.
    #[inline(always)]
    fn follow(&self, slot: Slot) -> Link {
        match slot.is_linked() {
            true => self.index.item(slot.target()),
            false => Link { at: slot.target() as u64, rest: Slot::EMPTY },
        }
    }

    /// The last step: calls `emit` for each record of `slot` that has the key of `probe`.
    #[inline(always)]
    pub fn emit_matches<E: From<OperatorError>>(
        &mut self,
        mut slot: Slot,
        (key, probe_value): Record,
        workspace: &Workspace,
        emit: &mut impl Emit<E>,
    ) -> Result<(), E> {
        while slot != Slot::EMPTY {
            let Link { at, rest } = self.follow(slot);
            if rest != Slot::EMPTY {
                self.prefetch_record(rest);
            }
            let (build_key, build_value) = self.records.record(at as usize, &mut self.scratch);
            if record::compare_keys(build_key, key).is_eq() {
                workspace.count_out()?;
                emit(key, build_value, probe_value)?;
            }
            slot = rest;
        }
        Ok(())
    }

    pub fn into_regions(self) -> [Region; 2] {
        [self.records, self.index]
    }
}
