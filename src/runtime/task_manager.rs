//! The entry point to everything else.

use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use super::{
    Config, NamedPools, Slot, SlotRequest, SlotState, TaskEnvironment,
    slot_table::{Aftermath, Cancel, SlotTable},
};
use crate::{
    Audit, Event, Name, Refusal, StartError,
    arena::ensure_room,
    journal::Journal,
    memory::{LeakReport, ManagedMemory},
    network::NetworkBufferPool,
    sync::{Mutex, lock},
};

/// How late a slot may time out.
const TIMER_PERIOD: Duration = Duration::from_millis(50);

/// A page goes back to the OS once it has been free for one to two of these.
const IDLE_PERIOD: Duration = Duration::from_secs(5);

/// Managed memory cut into slots, and a pool of network buffers. Clones share them.
///
/// ```
/// use segmentry::{Config, SlotRequest, TaskManager};
///
/// let task_manager = TaskManager::new(Config { network_memory: 0, ..Config::default() })?;
/// let slot = task_manager.allocate_slot(SlotRequest::default())?;
/// let pages = slot.memory().owner("sort")?.allocate(3)?;
/// assert_eq!(task_manager.snapshot().slots[0].usage.owners[0].pages, 3);
///
/// let report = task_manager.free_slot(slot.id())?.expect("no task is in the slot");
/// assert_eq!((report.leaked_pages, &*report.owners[0].name), (3, "sort"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct TaskManager(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub config: Config,
    pub memory: Arc<ManagedMemory>,
    pub network: NetworkBufferPool,
    pub journal: Arc<Journal>,
    /// Locked before the books of managed memory, never after.
    pub slots: Mutex<SlotTable>,
    named_pools: NamedPools,
}

impl TaskManager {
    /// Maps both memories, and starts a thread that times slots out and returns idle pages to the OS.
    pub fn new(config: Config) -> Result<Self, StartError> {
        if config.slots == 0 {
            return Err(StartError::Invalid("The number of slots must be at least 1".into()));
        }
        ensure_room(config.network_memory, config.managed_memory)?;
        let journal = Arc::<Journal>::default();
        let memory = ManagedMemory::new(config.managed_memory, config.segment_size, journal.clone())?;
        let network =
            NetworkBufferPool::with_journal(config.network_memory, config.segment_size, journal.clone())?;
        let parts = Arc::new(Parts {
            slots: Mutex::new(SlotTable::new(config, memory.clone())),
            named_pools: NamedPools::new(network.clone(), journal.clone()),
            config,
            memory,
            network,
            journal,
        });
        let weak = Arc::downgrade(&parts);
        thread::Builder::new().name("segmentry-timer".into()).spawn(move || keep_house(&weak))?;
        Ok(Self(parts))
    }

    /// The sizes and timeouts that it was made with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// The network buffers.
    pub fn network(&self) -> &NetworkBufferPool {
        &self.0.network
    }

    /// The pools and buffers whose handles the TaskManager keeps, for callers that have only names.
    pub fn named_pools(&self) -> &NamedPools {
        &self.0.named_pools
    }

    /// Cuts a slot from the managed memory.
    pub fn allocate_slot(&self, request: SlotRequest<'_>) -> Result<Slot, Refusal> {
        self.decide(|table| table.allocate(request))
    }

    /// The slot with that id.
    pub fn slot(&self, id: &str) -> Result<Slot, Refusal> {
        self.decide(|table| Ok(table.entry(id)?.slot.clone()))
    }

    /// Stops the slot's timer, and lets it take tasks.
    pub fn activate_slot(&self, id: &str) -> Result<(), Refusal> {
        self.decide(|table| table.set_state(id, SlotState::Active))
    }

    /// Starts the slot's timer afresh. When that runs out, the slot is freed.
    pub fn deactivate_slot(&self, id: &str) -> Result<(), Refusal> {
        self.decide(|table| table.set_state(id, SlotState::Allocated))
    }

    /// Removes a slot and reports what was still held in it.
    ///
    /// A slot with tasks gives `None`: they are cancelled, and it is releasing until the last one exits.
    pub fn free_slot(&self, id: &str) -> Result<Option<LeakReport>, Refusal> {
        self.decide(|table| table.free(id))
    }

    /// Puts a task in an active slot. If the slot is freed, `cancel` is called and should make the task exit.
    pub fn add_task(
        &self,
        slot: &str,
        task: &str,
        cancel: impl FnOnce() + Send + 'static,
    ) -> Result<TaskEnvironment, Refusal> {
        let name = Name::new("task", task)?;
        let mut cancel: Option<Cancel> = Some(Box::new(cancel));
        let slot = self.decide(|table| table.add_task(slot, &name, &mut cancel))?;
        Ok(TaskEnvironment { task_manager: self.clone(), slot, name, exited: false })
    }

    /// Moves the slot timers forward, for tests and simulations.
    pub fn skip_time(&self, duration: Duration) {
        self.with_slots(|table| table.expire(duration));
    }

    /// Releases all that named owners and pools hold, and frees every slot.
    pub fn reset(&self) {
        self.0.named_pools.clear();
        let slots: Vec<_> =
            self.with_slots(|table| table.entries.values().map(|it| it.slot.clone()).collect());
        for slot in slots.iter().rev() {
            // Released first, because what the user asked to have released is no leak.
            slot.named.clear();
            // A slot that has gone meanwhile is as it should be.
            let _ = self.with_slots(|table| table.free(slot.id()));
        }
    }

    /// The recent refusals, leaks, spills and lifecycle changes with an id above `after`, oldest first.
    pub fn events(&self, after: u64) -> Vec<Arc<Event>> {
        self.0.journal.events(after)
    }

    /// Recounts every page and segment, and checks every sum. It is safe to call under load.
    pub fn audit(&self) -> Audit {
        let mut audit = Audit::new();
        self.0.memory.audit(&mut audit);
        self.0.network.audit(&mut audit);
        audit
    }

    #[cfg(feature = "server")]
    pub(crate) fn journal(&self) -> &Journal {
        &self.0.journal
    }

    /// Runs `work` under the table's lock, and its aftermath after it.
    pub(super) fn with_slots<T>(&self, work: impl FnOnce(&mut SlotTable) -> T) -> T {
        let mut table = lock(&self.0.slots);
        let outcome = work(&mut table);
        let aftermath = mem::take(&mut table.aftermath);
        drop(table);
        for step in aftermath {
            match step {
                Aftermath::Announce(slot, message) => self.0.journal.lifecycle(Some(&slot), message),
                // The panic hook has reported it, and the other tasks must still be told.
                Aftermath::Cancel(cancel) => drop(catch_unwind(AssertUnwindSafe(cancel))),
                Aftermath::Removed(slot, report) => {
                    // While the handles live, so that an observer sees what leaked.
                    slot.memory.journal_leak(&report);
                    slot.named.clear();
                    self.0.journal.lifecycle(Some(slot.id()), format!("Slot {:?} was freed.", slot.id()));
                }
            }
        }
        outcome
    }

    pub(super) fn decide<T>(
        &self,
        request: impl FnOnce(&mut SlotTable) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.with_slots(request).map_err(|refusal| self.0.journal.refuse(refusal))
    }
}

/// Runs until the TaskManager is gone.
fn keep_house(parts: &Weak<Parts>) {
    let mut discarded = Instant::now();
    while let Some(task_manager) = parts.upgrade().map(TaskManager) {
        task_manager.skip_time(Duration::ZERO);
        if discarded.elapsed() >= IDLE_PERIOD {
            task_manager.0.memory.discard_idle_pages();
            discarded = Instant::now();
        }
        drop(task_manager);
        thread::sleep(TIMER_PERIOD);
    }
}
