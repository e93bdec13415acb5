//! The sort-merge join.

mod group;

use std::cmp::Ordering;

use group::Group;

use super::{
    OperatorError, Phase, Record, Resources,
    error::Result,
    sort::{Cursor, Sorter},
    workspace::{Minimum, Workspace},
};
use crate::record::compare_keys;

/// A run of each input and a group of equal keys to read, and a page to write through.
const MINIMUM: Minimum = Minimum { windows: 3, pages: 1 };

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// An inner join that sorts both inputs and then merges them.
///
/// The inputs may be pushed in any order, also interleaved. Pairs come in the order of their keys; within a
/// key, in the order of the left input, then of the right. A key's records need not fit in memory.
///
/// ```
/// use segmentry::operator::{OperatorError, Resources, SortMergeJoin, TempSpace};
/// # let memory = segmentry::memory::MemoryManager::new(2 << 20, 32 << 10)?;
///
/// let mut join = SortMergeJoin::new(Resources::new(memory.owner("join")?, TempSpace::default()))?;
/// join.push_left(b"2", b"Oslo")?;
/// join.push_left(b"1", b"Lima")?;
/// join.push_right(b"1", b"Peru")?;
/// join.push_right(b"2", b"Norway")?;
///
/// let mut rows = Vec::new();
/// join.finish(|_key, city, country| {
///     rows.push([city, country].join(&b' '));
///     Ok::<_, OperatorError>(())
/// })?;
/// assert_eq!(rows, [&b"Lima Peru"[..], b"Oslo Norway"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SortMergeJoin {
    inputs: [Sorter; 2],
    workspace: Workspace,
}

impl SortMergeJoin {
    /// The fewest pages that this join runs in. They suffice for records of up to one page.
    pub const MIN_PAGES: usize = MINIMUM.for_small_records();

    /// Takes [`MIN_PAGES`](Self::MIN_PAGES), or is refused.
    pub fn new(resources: Resources) -> Result<Self> {
        let mut workspace = Workspace::new(resources, MINIMUM, Phase::Reading)?;
        Ok(Self { inputs: [Sorter::new(&mut workspace), Sorter::new(&mut workspace)], workspace })
    }

    /// Adds a record to the left input.
    #[inline]
    pub fn push_left(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push(LEFT, (key, value))
    }

    /// Adds a record to the right input.
    #[inline]
    pub fn push_right(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.push(RIGHT, (key, value))
    }

    #[inline]
    fn push(&mut self, side: usize, record: Record) -> Result<()> {
        self.workspace.admit(record)?;
        while !self.inputs[side].try_push(record, &mut self.workspace) {
            self.spill().inspect_err(|_| self.workspace.end())?;
        }
        Ok(())
    }

    /// Spills the input that holds more, or both if that frees nothing or its runs must be merged.
    #[cold]
    fn spill(&mut self) -> Result<()> {
        let Self { inputs: [left, right], workspace } = self;
        let (larger, smaller) =
            if left.buffered_bytes() > right.buffered_bytes() { (left, right) } else { (right, left) };
        let empty = larger.buffered_bytes() == 0;
        larger.spill(workspace)?;
        if empty || larger.has_many_runs() {
            smaller.spill(workspace)?;
            larger.merge_early(workspace)?;
        }
        workspace.progress.enter(Phase::Reading);
        Ok(())
    }

    /// Ends both inputs, and calls `emit` with the key, the left value and the right value of every pair.
    pub fn finish<E: From<OperatorError>>(
        mut self,
        mut emit: impl FnMut(&[u8], &[u8], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let [mut left, mut right] = self.open()?;
        let workspace = &mut self.workspace;
        workspace.progress.enter(Phase::Joining);
        let mut group = Group::new(workspace);
        let (mut left_record, mut right_record) = (left.next()?, right.next()?);
        while let (Some((left_key, _)), Some((right_key, _))) = (left_record, right_record) {
            workspace.check()?;
            match compare_keys(left_key, right_key) {
                Ordering::Less => left_record = left.next()?,
                Ordering::Greater => right_record = right.next()?,
                Ordering::Equal => {
                    group.start(left_key);
                    while let Some((_, value)) =
                        right_record.filter(|record| compare_keys(record.0, left_key).is_eq())
                    {
                        group.push(value, workspace)?;
                        right_record = right.next()?;
                    }
                    while let Some((key, value)) =
                        left_record.filter(|record| compare_keys(record.0, group.key()).is_eq())
                    {
                        group.for_each(workspace, |right_value| emit(key, value, right_value))?;
                        left_record = left.next()?;
                    }
                }
            }
        }
        workspace.progress.enter(Phase::Done);
        Ok(())
    }

    /// Opens both inputs in sorted order, and leaves a window's worth of spare pages for the group.
    fn open(&mut self) -> Result<[Cursor; 2]> {
        let Self { inputs: [left, right], workspace } = self;
        workspace.check()?;
        let window = workspace.window_pages();
        if left.run_count() + right.run_count() > 0 || !workspace.secure_spare(window) {
            left.spill(workspace)?;
            right.spill(workspace)?;
            let windows = workspace.spare_pages() / window - 1;
            left.merge_down_to((windows / 2).max(windows.saturating_sub(right.run_count())), workspace)?;
            right.merge_down_to(windows - left.run_count(), workspace)?;
        }
        let pages_per_run =
            (workspace.spare_pages() - window) / (left.run_count() + right.run_count()).max(1);
        let mut open = |input: &mut Sorter| input.open(pages_per_run * input.run_count(), workspace);
        Ok([open(left)?, open(right)?])
    }
}
