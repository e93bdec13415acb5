//! All managed memory of a TaskManager, which slots are cut from.

use std::sync::Arc;

use super::{MemoryManager, books::Books};
use crate::{
    Name, Refusal, StartError,
    arena::{FreeList, Mapping, Purpose},
    journal::Journal,
    sync::{Mutex, MutexGuard, lock},
};

pub(crate) struct ManagedMemory {
    books: Mutex<Books>,
    pub(super) mapping: Arc<Mapping>,
    pub(super) total_bytes: u64,
    pub(super) journal: Arc<Journal>,
}

impl ManagedMemory {
    pub fn new(total_bytes: u64, page_size: usize, journal: Arc<Journal>) -> Result<Arc<Self>, StartError> {
        let free_list = FreeList::new(Mapping::new(Purpose::Managed, total_bytes, page_size)?);
        let mapping = free_list.mapping().clone();
        let books = Mutex::new(Books::new(free_list, total_bytes));
        Ok(Arc::new(Self { books, mapping, total_bytes, journal }))
    }

    /// Sets `bytes` aside for a slot. The caller journals a refusal, once it holds no lock.
    pub fn assign(self: &Arc<Self>, slot: Name, bytes: u64) -> Result<MemoryManager, Refusal> {
        let mut books = self.books();
        match books.open_slot(slot.clone(), bytes) {
            Some(key) => Ok(MemoryManager::of(self.clone(), key, slot, bytes)),
            None => Err(books.refuse_slot(&slot, bytes, self.total_bytes)),
        }
    }

    /// Gives the OS the memory of pages that nobody has taken since the last call.
    pub fn discard_idle_pages(&self) {
        let Some(idle) = self.books().free_list.newly_idle() else { return };
        // One lock per run, so that an owner waits for one system call at most.
        for run in FreeList::whole_runs(&self.mapping, &idle) {
            self.books().free_list.discard(run);
        }
    }

    #[inline]
    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    /// Runs `request` under the lock, and journals a refusal after it.
    #[inline]
    pub(super) fn decide<T>(
        &self,
        request: impl FnOnce(&mut Books) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let outcome = request(&mut self.books());
        outcome.map_err(|refusal| self.journal.refuse(refusal))
    }
}
