//! A stable radix sort of an index that lies in scattered pages.
//!
//! Large ranges are split by their most significant differing bits, back and forth between the index and a
//! second array, until a range fits the cache. It is then finished in one contiguous buffer.

use std::{mem, ops::Range};

use bytemuck::Zeroable;

use super::{
    index::{Entries, Entry, Keys},
    key,
};
use crate::operator::{error::Result, region::Region, workspace::Workspace};

/// The most entries that are finished in the contiguous buffer.
const LEAF_ENTRIES: usize = 2048;
/// The most entries that are sorted by insertion.
const FEW_ENTRIES: usize = 20;
/// The widest digit of a split. More buckets than this would thrash the cache.
const SPLIT_BITS: u32 = 11;

/// Entries whose keys share their first `depth` bytes, and whose prefixes start there.
struct Group {
    range: Range<usize>,
    depth: usize,
}

/// Sorts `index`, which points into `records`. `second` has at least as many pages as `index`.
pub(super) fn sort(
    records: &Region,
    index: &mut Region,
    second: &mut Region,
    workspace: &Workspace,
) -> Result<()> {
    let len = index.len() / size_of::<Entry>();
    let mut arrays = [Entries::new(index, len), Entries::new(second, len)];
    let mut keys = Keys::new(records);
    let mut leaf = Leaf::new();
    // Each group comes with the array that holds it now. Sorted entries end up in the first.
    let mut pending = vec![(Group { range: 0..len, depth: 0 }, 0)];
    while let Some((Group { range, depth }, side)) = pending.pop() {
        workspace.check()?;
        if range.len() <= LEAF_ENTRIES {
            arrays[side].read(range.start, &mut leaf.entries[..range.len()]);
            arrays[0].write(range.start, leaf.sort(range.len(), depth, &mut keys));
            continue;
        }
        let [first, second] = &mut arrays;
        let (source, target) = if side == 0 { (first, second) } else { (second, first) };
        let (min, max) = bounds(source.chunks(range.clone()).flat_map(|chunk| &*chunk));
        if min < max {
            let digit = Digit::new(min, max, (range.len() / (LEAF_ENTRIES / 4)).ilog2().clamp(6, SPLIT_BITS));
            split(source, target, range, digit, |range| pending.push((Group { range, depth }, 1 - side)));
        } else if key::continues(min) {
            let depth = keys.deepen(&mut source.chunks(range.clone()).collect::<Vec<_>>(), depth);
            pending.push((Group { range, depth }, side));
        } else if side == 1 {
            source
                .chunks(range.clone())
                .zip(target.chunks(range))
                .for_each(|(from, to)| to.copy_from_slice(from));
        }
    }
    Ok(())
}

fn bounds<'a>(entries: impl Iterator<Item = &'a Entry>) -> (u64, u64) {
    entries.fold((u64::MAX, 0), |(min, max), entry| (min.min(entry.prefix), max.max(entry.prefix)))
}

/// The most significant bits in which the prefixes of a group differ.
#[derive(Clone, Copy, Default)]
struct Digit {
    min: u64,
    shift: u32,
}

impl Digit {
    fn new(min: u64, max: u64, bits: u32) -> Self {
        Self { min, shift: (u64::BITS - (max - min).leading_zeros()).saturating_sub(bits) }
    }

    #[inline]
    fn of(self, entry: &Entry) -> u64 {
        (entry.prefix - self.min) >> self.shift
    }
}

/// Moves `range` from `source` to `target` in the order of `digit`, and reports each bucket, last first.
fn split(
    source: &mut Entries,
    target: &mut Entries,
    range: Range<usize>,
    digit: Digit,
    mut found: impl FnMut(Range<usize>),
) {
    let mut places = [0; 1 << SPLIT_BITS];
    let bucket = |entry: &Entry| digit.of(entry) as usize % (1 << SPLIT_BITS);
    for chunk in source.chunks(range.clone()) {
        chunk.iter().for_each(|entry| places[bucket(entry)] += 1);
    }
    let mut end = range.end;
    for place in places.iter_mut().rev().filter(|count| **count > 0) {
        *place = end - *place;
        found(*place..end);
        end = *place;
    }
    for chunk in source.chunks(range) {
        for entry in chunk {
            let place = &mut places[bucket(entry)];
            target.set(*place, *entry);
            *place += 1;
        }
    }
}

/// Finishes ranges that fit the cache.
struct Leaf {
    entries: [Entry; LEAF_ENTRIES],
    spare: [Entry; LEAF_ENTRIES],
    /// With each group, whether its prefixes are used up.
    pending: Vec<(Group, bool)>,
}

impl Leaf {
    fn new() -> Self {
        let entries = [Entry::zeroed(); LEAF_ENTRIES];
        Self { entries, spare: entries, pending: Vec::new() }
    }

    fn sort(&mut self, len: usize, depth: usize, keys: &mut Keys) -> &[Entry] {
        self.pending.push((Group { range: 0..len, depth }, false));
        while let Some((Group { range, mut depth }, used_up)) = self.pending.pop() {
            let entries = &mut self.entries[range.clone()];
            if used_up {
                depth = keys.deepen(&mut [entries], depth);
            }
            let digit = sort_by_digit(entries, &mut self.spare);
            let used_up = digit.shift == 0;
            let mut end = range.start;
            for ties in entries.chunk_by(|a, b| digit.of(a) == digit.of(b)) {
                end += ties.len();
                if ties.len() > 1 && (!used_up || key::continues(ties[0].prefix)) {
                    if used_up {
                        keys.prefetch(ties, depth);
                    }
                    self.pending.push((Group { range: end - ties.len()..end, depth }, used_up));
                }
            }
        }
        &self.entries[..len]
    }
}

/// Sorts by a digit wide enough that ties are rare, and returns it. Its two halves take a counting pass each.
fn sort_by_digit(entries: &mut [Entry], spare: &mut [Entry]) -> Digit {
    if entries.len() <= FEW_ENTRIES {
        entries.sort_by_key(|entry| entry.prefix);
        return Digit::default();
    }
    let (min, max) = bounds(entries.iter());
    let half = (entries.len().ilog2() + 1).min(8);
    let digit = Digit::new(min, max, 2 * half);
    if min == max {
        return digit;
    }
    let low = |entry: &Entry| usize::from((digit.of(entry) & ((1 << half) - 1)) as u8);
    let high = |entry: &Entry| usize::from((digit.of(entry) >> half) as u8);
    let (mut lows, mut highs) = ([0; 256], [0; 256]);
    for entry in &*entries {
        lows[low(entry)] += 1;
        highs[high(entry)] += 1;
    }
    let spare = &mut spare[..entries.len()];
    scatter(entries, spare, &mut lows, half, low);
    scatter(spare, entries, &mut highs, half, high);
    digit
}

fn scatter(
    source: &[Entry],
    target: &mut [Entry],
    counts: &mut [u32; 256],
    bits: u32,
    bucket: impl Fn(&Entry) -> usize,
) {
    counts[..1 << bits].iter_mut().fold(0, |start, count| start + mem::replace(count, start));
    for entry in source {
        let place = &mut counts[bucket(entry)];
        target[*place as usize] = *entry;
        *place += 1;
    }
}
