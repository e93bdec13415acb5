//! A segment that travels alone, as a network buffer does.

use std::sync::Arc;

use super::{Mapping, SegmentMut, SegmentRef, mapping::Token};

/// One token, with the mapping that it is of.
pub(crate) struct Segment {
    mapping: Arc<Mapping>,
    token: Token,
}

impl Segment {
    /// Cuts a mapping into all its segments. Taking it by value ensures that this happens once.
    pub fn all_of(mapping: Mapping) -> impl DoubleEndedIterator<Item = Self> {
        let mapping = Arc::new(mapping);
        (0..mapping.segment_count())
            .map(move |index| Self { mapping: mapping.clone(), token: Token { index, written: 0 } })
    }

    pub fn index(&self) -> usize {
        self.token.index as usize
    }

    /// Hides what was written from the next holder.
    #[inline]
    pub fn clear(&mut self) {
        self.token.written = 0;
    }

    #[inline]
    pub fn view(&self) -> SegmentRef<'_> {
        // SAFETY: the token is of `self.mapping`.
        unsafe { self.mapping.view(&self.token) }
    }

    #[inline]
    pub fn view_mut(&mut self) -> SegmentMut<'_> {
        // SAFETY: the token is of `self.mapping`.
        unsafe { self.mapping.view_mut(&mut self.token) }
    }
}
