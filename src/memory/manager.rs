//! One slot's memory manager.

use std::sync::Arc;

use super::{
    LeakReport, Lease, ManagedMemory, Owner, SlotUsage,
    books::{Books, Kind, MAX_HANDLES},
    shortage::Request,
};
use crate::{Name, Refusal, StartError, arena::ensure_room};

/// A slot's budget of managed memory. Clones share it.
///
/// Pages, reservations and shared resources all draw on one count of bytes. A request for more than is
/// left is refused at once and takes nothing: it never waits, and never borrows from another slot.
///
/// ```
/// use segmentry::{Code, memory::MemoryManager};
///
/// let memory = MemoryManager::new(1 << 20, 32 << 10)?;
/// let mut pages = memory.owner("sort")?.allocate(30)?;
/// pages.get_mut(0).unwrap().write(0, 42_u64)?;
///
/// let refusal = memory.owner("join")?.allocate(8).unwrap_err();
/// assert_eq!(refusal.code, Code::InsufficientManagedMemory);
/// assert_eq!(&*refusal.shortage.unwrap().top_holders[0].name, "sort");
///
/// drop(pages);
/// assert!(memory.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct MemoryManager(Arc<SlotHandle>);

/// Keeps a slot's account in the books.
struct SlotHandle {
    memory: Arc<ManagedMemory>,
    key: usize,
    name: Name,
    total_bytes: u64,
}

impl MemoryManager {
    /// A manager with a mapping of its own, outside any [`TaskManager`](crate::TaskManager).
    pub fn new(total_bytes: u64, page_size: usize) -> Result<Self, StartError> {
        ensure_room(0, total_bytes)?;
        let memory = ManagedMemory::new(total_bytes, page_size, Arc::default())?;
        Ok(memory.assign(Name::own("standalone"), total_bytes).expect("nothing else has been assigned"))
    }

    pub(super) fn of(memory: Arc<ManagedMemory>, key: usize, name: Name, total_bytes: u64) -> Self {
        Self(Arc::new(SlotHandle { memory, key, name, total_bytes }))
    }

    /// The id of the slot.
    pub fn slot(&self) -> &Name {
        &self.0.name
    }

    /// The size of a page in bytes.
    #[inline]
    pub fn page_size(&self) -> usize {
        self.0.memory.mapping.segment_size()
    }

    /// The size of the budget.
    pub fn total_bytes(&self) -> u64 {
        self.0.total_bytes
    }

    /// How many whole pages the budget holds.
    pub fn total_pages(&self) -> usize {
        (self.0.total_bytes / self.page_size() as u64) as usize
    }

    /// What is left of the budget.
    pub fn available_bytes(&self) -> u64 {
        self.0.memory.books().slots[self.0.key].available_bytes()
    }

    /// Whether no page, reservation or shared resource takes any of the budget.
    pub fn is_empty(&self) -> bool {
        self.0.memory.books().slots[self.0.key].used.bytes == 0
    }

    /// Who holds what, as of now.
    pub fn usage(&self) -> SlotUsage {
        self.0.memory.books().slot_usage(self.0.key)
    }

    /// The owner of that name. Handles with one name share one account, which ends with the last of them.
    pub fn owner(&self, owner: &str) -> Result<Owner, Refusal> {
        let name = Name::new("owner", owner)?;
        let key = self.0.memory.decide(|books| self.enrol(books, Kind::Owner, &name))?;
        Ok(Owner::of(self.clone(), key, name))
    }

    /// That fraction of the slot's pages, rounded down. It counts from the size, not from what is left.
    pub fn pages_for(&self, fraction: f64) -> Result<usize, Refusal> {
        share(self.total_pages() as u64, fraction).map(|pages| pages as usize)
    }

    /// That fraction of the slot's bytes, rounded down.
    pub fn bytes_for(&self, fraction: f64) -> Result<u64, Refusal> {
        share(self.0.total_bytes, fraction)
    }

    /// Leases a resource that the slot's tasks share, such as a block cache.
    ///
    /// The first lease takes `fraction` of the slot. Later ones take nothing, and the last gives it back.
    pub fn lease(&self, resource: &str, fraction: f64) -> Result<Lease, Refusal> {
        let name = Name::new("resource", resource)?;
        let bytes = self.bytes_for(fraction)?;
        let (key, bytes) = self.0.memory.decide(|books| {
            let key = self.enrol(books, Kind::Shared, &name)?;
            if books.owners[key].handles == 1 && !books.try_charge(key, bytes) {
                let refusal = books.refuse(key, Request::Shared(bytes));
                books.withdraw(key);
                return Err(refusal);
            }
            Ok((key, books.owners[key].used.bytes))
        })?;
        Ok(Lease::of(Owner::of(self.clone(), key, name), bytes))
    }

    /// Refuses all further requests, returns the budget, and reports what owners still hold.
    ///
    /// Their handles stay valid. Their pages are withheld from other slots until they are dropped.
    pub fn shutdown(&self) -> LeakReport {
        let (report, first_call) = self.close();
        if first_call {
            self.journal_leak(&report);
        }
        report
    }

    /// The part of [`Self::shutdown`] that may run under the slot table's lock.
    pub(crate) fn close(&self) -> (LeakReport, bool) {
        let mut books = self.0.memory.books();
        let first_call = books.close_slot(self.0.key);
        (LeakReport::of(books.slot_usage(self.0.key)), first_call)
    }

    pub(crate) fn journal_leak(&self, report: &LeakReport) {
        if let Some(largest) = report.largest_holder() {
            let bytes = report.leaked_pages * self.page_size() as u64 + report.leaked_reserved_bytes;
            self.0.memory.journal.leak(&self.0.name, largest, bytes, report.to_string());
        }
    }

    #[inline]
    pub(super) fn memory(&self) -> &Arc<ManagedMemory> {
        &self.0.memory
    }

    pub(crate) fn key(&self) -> usize {
        self.0.key
    }

    fn enrol(&self, books: &mut Books, kind: Kind, name: &Name) -> Result<usize, Refusal> {
        books.ensure_open(self.0.key)?;
        if books.handles >= MAX_HANDLES {
            return Err(Refusal::limit("owners and leases", MAX_HANDLES));
        }
        Ok(books.enrol(self.0.key, kind, name))
    }
}

impl Drop for SlotHandle {
    fn drop(&mut self) {
        let mut books = self.memory.books();
        books.close_slot(self.key);
        books.slots.remove(self.key);
    }
}

impl std::fmt::Debug for MemoryManager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("MemoryManager").field(&self.0.name).finish()
    }
}

/// In floating point, as Flink does it: 0.29 of 100 is 28.
fn share(total: u64, fraction: f64) -> Result<u64, Refusal> {
    if fraction == 0.0 {
        return Err(Refusal::invalid(
            "The fraction of memory to allocate should not be 0. In Flink this means that a consumer has no \
             weight in 'taskmanager.memory.managed.consumer-weights'.",
        ));
    }
    if !(0.0..=1.0).contains(&fraction) {
        return Err(Refusal::invalid(format!(
            "The fraction of memory to allocate must be above 0 and at most 1, not {fraction:?}."
        )));
    }
    Ok((total as f64 * fraction) as u64)
}
