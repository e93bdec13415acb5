//! Which segments of a mapping are free, and who holds the others.

use std::{cmp::Reverse, sync::Arc};

use super::{Batch, Home, Mapping, Segment, mapping::Token};
use crate::audit::FREE;

/// A stack, so the segment freed last, and still in the cache, is taken first.
pub(crate) struct FreeList {
    mapping: Arc<Mapping>,
    stack: Vec<u32>,
    /// By segment. A token or `Segment` exists exactly where this is not [`FREE`].
    holders: Vec<u32>,
    /// The stack's least height since the last call of `newly_idle`: all below has lain untouched.
    low_water: usize,
    /// The same for the period before, all below which has been reported already.
    reported: usize,
}

impl FreeList {
    pub fn new(mapping: Mapping) -> Self {
        let count = mapping.segment_count();
        Self {
            mapping: Arc::new(mapping),
            stack: (0..count).rev().collect(),
            holders: vec![FREE; count as usize],
            low_water: count as usize,
            reported: count as usize,
        }
    }

    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.mapping
    }

    pub fn free(&self) -> &[u32] {
        &self.stack
    }

    pub fn holders(&self) -> &[u32] {
        &self.holders
    }

    /// Adds `count` segments to `batch`. Budgets see to it that there are that many.
    #[inline]
    pub fn take(&mut self, count: usize, holder: u32, batch: &mut Batch) {
        batch.assert_is_of(&self.mapping);
        assert_ne!(holder, FREE);
        let keep = self.stack.len().checked_sub(count).expect("budgets never exceed the mapping");
        let holders = self.holders.as_mut_slice();
        batch.tokens.extend(self.stack[keep..].iter().rev().map(|&index| {
            holders[index as usize] = holder;
            Token { index, written: 0 }
        }));
        self.stack.truncate(keep);
        self.low_water = self.low_water.min(keep);
    }

    /// Takes back the last `count` segments of `batch`.
    #[inline]
    pub fn put(&mut self, count: usize, batch: &mut Batch) {
        batch.assert_is_of(&self.mapping);
        let keep = batch.tokens.len() - count;
        let holders = self.holders.as_mut_slice();
        self.stack.extend(batch.tokens[keep..].iter().rev().map(|token| {
            holders[token.index as usize] = FREE;
            token.index
        }));
        batch.tokens.truncate(keep);
    }

    /// Gives a segment to `home`, if one is free.
    pub fn take_one<T>(&mut self, holder: u32, home: &Arc<Home<T>>) -> Option<Segment<T>> {
        assert!(Arc::ptr_eq(&self.mapping, home.mapping()) && holder != FREE);
        let index = self.stack.pop()?;
        self.holders[index as usize] = holder;
        self.low_water = self.low_water.min(self.stack.len());
        Some(Segment { home: home.clone(), index })
    }

    pub fn put_one<T>(&mut self, segment: Segment<T>) {
        assert!(Arc::ptr_eq(&self.mapping, segment.home.mapping()));
        self.holders[segment.index as usize] = FREE;
        self.stack.push(segment.index);
    }

    /// The segments that nobody took since the last call, unless all of them were reported then.
    pub fn newly_idle(&mut self) -> Option<Vec<u32>> {
        let idle = (self.low_water > self.reported).then(|| {
            // Back in order of address, or a few pages taken later could keep every run resident.
            let idle = &mut self.stack[..self.low_water];
            idle.sort_by_key(|&index| Reverse(index));
            idle.to_vec()
        });
        self.reported = self.low_water;
        self.low_water = self.stack.len();
        idle
    }

    /// The numbers of the runs that consist wholly of `segments`.
    pub fn whole_runs(mapping: &Mapping, segments: &[u32]) -> Vec<usize> {
        let per_run = mapping.segments_per_run();
        let mut counts = vec![0; (mapping.segment_count() as usize).div_ceil(per_run)];
        segments.iter().for_each(|&index| counts[index as usize / per_run] += 1);
        (0..counts.len()).filter(|&run| counts[run] == per_run).collect()
    }

    /// Gives one run's memory back to the OS, unless some of it has been taken meanwhile.
    pub fn discard(&mut self, run: usize) {
        let per_run = self.mapping.segments_per_run();
        let segments = run * per_run..(run + 1) * per_run;
        if self.holders[segments.clone()].iter().all(|&holder| holder == FREE) {
            // SAFETY: the run is whole and has no token, and `&mut self` keeps it so.
            unsafe { self.mapping.discard(segments) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arena::Purpose;

    #[test]
    fn idle_segments_are_reported_once_and_put_back_in_order() {
        let mut list = FreeList::new(Mapping::new(Purpose::Managed, 4 << 20, 1 << 20).unwrap());
        let mut batches = [(); 2].map(|()| Batch::new(list.mapping().clone()));
        for turn in 0..4 {
            list.take(1, 0, &mut batches[turn % 2]);
        }
        batches.iter_mut().for_each(|batch| list.put(2, batch));
        assert_eq!(list.free(), [2, 0, 3, 1]);
        assert_eq!([(); 3].map(|()| list.newly_idle()), [None, Some(vec![3, 2, 1, 0]), None]);
        assert_eq!(FreeList::whole_runs(list.mapping(), &[3, 2, 1]), [1]);
    }
}
