//! Segments that one holder has taken from a free list.

use std::{ops::Range, sync::Arc};

use super::{Mapping, SegmentMut, SegmentRef, mapping::Token};

/// Tokens, with the mapping that they are all of. Dropping it loses the segments, so put them back first.
pub(crate) struct Batch {
    pub(super) mapping: Arc<Mapping>,
    pub(super) tokens: Vec<Token>,
}

impl Batch {
    pub fn new(mapping: Arc<Mapping>) -> Self {
        Self { mapping, tokens: Vec::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<SegmentRef<'_>> {
        // SAFETY: every token here is of `self.mapping`.
        self.tokens.get(index).map(|token| unsafe { self.mapping.view(token) })
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<SegmentMut<'_>> {
        // SAFETY: every token here is of `self.mapping`.
        self.tokens.get_mut(index).map(|token| unsafe { self.mapping.view_mut(token) })
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = SegmentRef<'_>> + DoubleEndedIterator {
        // SAFETY: every token here is of `self.mapping`.
        self.tokens.iter().map(|token| unsafe { self.mapping.view(token) })
    }

    #[inline]
    pub fn range_mut(
        &mut self,
        range: Range<usize>,
    ) -> impl ExactSizeIterator<Item = SegmentMut<'_>> + DoubleEndedIterator {
        // SAFETY: every token here is of `self.mapping`.
        self.tokens[range].iter_mut().map(|token| unsafe { self.mapping.view_mut(token) })
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.tokens.swap(a, b);
    }

    pub fn split_off(&mut self, at: usize) -> Self {
        Self { mapping: self.mapping.clone(), tokens: self.tokens.split_off(at) }
    }

    pub fn rotate_left(&mut self, count: usize) {
        self.tokens.rotate_left(count);
    }

    /// Moves the last `count` tokens of `other` to the end.
    pub fn take_from(&mut self, other: &mut Self, count: usize) {
        other.assert_is_of(&self.mapping);
        let keep = other.len().checked_sub(count).expect("the batch has that many segments");
        self.tokens.extend(other.tokens.drain(keep..));
    }

    pub fn shrink_to_fit(&mut self) {
        self.tokens.shrink_to(2 * self.tokens.len());
    }

    /// Soundness rests on this check, wherever tokens move.
    #[inline]
    pub(super) fn assert_is_of(&self, mapping: &Arc<Mapping>) {
        assert!(Arc::ptr_eq(&self.mapping, mapping), "segments cannot move to another mapping");
    }
}
