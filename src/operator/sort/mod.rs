//! The external sort.

mod buffer;
mod index;
mod key;
mod leaf;
mod merge;
mod radix;
mod sorter;
mod source;

pub(super) use sorter::{Cursor, Sorter};

use super::{
    Phase, Record, Resources,
    error::Result,
    workspace::{Minimum, Workspace},
};

/// Two runs to merge, and a page to write through.
const MINIMUM: Minimum = Minimum { windows: 2, pages: 1 };

/// A stable sort of records by the bytes of their keys, which spills sorted runs when pages run out.
///
/// ```
/// use segmentry::operator::{ExternalSort, Resources, TempSpace};
/// # let memory = segmentry::memory::MemoryManager::new(2 << 20, 32 << 10)?;
///
/// let mut sort = ExternalSort::new(Resources::new(memory.owner("sort")?, TempSpace::default()))?;
/// sort.push(b"pear", b"1")?;
/// sort.push(b"apple", b"2")?;
/// sort.push(b"pear", b"3")?;
///
/// let mut sorted = sort.finish()?;
/// let mut values = Vec::new();
/// while let Some((_key, value)) = sorted.next_record()? {
///     values.extend_from_slice(value);
/// }
/// assert_eq!(values, b"213");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ExternalSort {
    sorter: Sorter,
    workspace: Workspace,
}

impl ExternalSort {
    /// The fewest pages that a sort runs in. They suffice for records of up to one page.
    pub const MIN_PAGES: usize = MINIMUM.for_small_records();

    /// Takes [`MIN_PAGES`](Self::MIN_PAGES), or is refused.
    pub fn new(resources: Resources) -> Result<Self> {
        let mut workspace = Workspace::new(resources, MINIMUM, Phase::Reading)?;
        Ok(Self { sorter: Sorter::new(&mut workspace), workspace })
    }

    /// Adds a record.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.workspace.admit((key, value))?;
        while !self.sorter.try_push((key, value), &mut self.workspace) {
            self.spill().inspect_err(|_| self.workspace.end())?;
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        self.sorter.spill(&mut self.workspace)?;
        self.sorter.merge_early(&mut self.workspace)?;
        self.workspace.progress.enter(Phase::Reading);
        Ok(())
    }

    /// Ends the input, and sorts or merges until the records can be read in order.
    pub fn finish(self) -> Result<Sorted> {
        let Self { mut sorter, mut workspace } = self;
        workspace.check()?;
        if !sorter.can_merge_beside_buffer(&workspace) {
            sorter.spill(&mut workspace)?;
            sorter.merge_down_to(workspace.spare_pages() / workspace.window_pages(), &mut workspace)?;
        }
        let cursor = sorter.open(workspace.spare_pages(), &mut workspace)?;
        workspace.release_spare();
        workspace.progress.enter(Phase::Emitting);
        Ok(Sorted { cursor, workspace })
    }
}

/// The result of an [`ExternalSort`]. Dropping it gives back the sort's pages and files.
pub struct Sorted {
    cursor: Cursor,
    workspace: Workspace,
}

impl Sorted {
    /// The next key and value, borrowed until the next call.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        self.workspace.check()?;
        let record = self.cursor.next().inspect_err(|_| self.workspace.end())?;
        match record {
            Some(_) => self.workspace.progress.count_out(),
            None => self.workspace.progress.enter(Phase::Done),
        }
        Ok(record)
    }
}
