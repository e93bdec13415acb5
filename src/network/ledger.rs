//! Flink's decisions about network segments. The order of steps matters once the global pool runs dry.
//!
//! Between operations, a pool that is below its size and has no idle segment is on the waiting stack, and
//! then no segment is free. So refreshing a pool that has not changed does nothing, and may be skipped or
//! repeated without departing from Flink.

use std::{collections::BTreeMap, mem, sync::Arc, task::Waker};

use foldhash::HashSet;
use slab::Slab;

use super::{
    PoolConfig,
    global::Network,
    shares::Shares,
    stock::{Segment, Stock},
};
use crate::{Name, arena::FreeList};

pub(super) struct Ledger {
    /// It marks each held segment with the key of its account.
    pub free_list: FreeList,
    /// What accounts require. Only a sum: a booked segment can be in another pool's hands.
    pub booked: u32,
    pub accounts: Slab<Account>,
    /// Of the local pools that are listed.
    pub ids: HashSet<Name>,
    /// The live pools that can use more than they require, oldest first.
    resizable: Vec<Resizable>,
    /// Local pools that found no free segment, newest last.
    waiting: Vec<usize>,
    /// Exclusive requests that are still short, oldest first.
    filling: Vec<usize>,
    /// To be woken once the lock is released.
    pub woken: Vec<Waker>,
    pub next_serial: u64,
    /// The most segments that were out when some came back, which is when every peak ends. The sampler resets it.
    pub recent_peak: u32,
}

/// What redistribution reads, packed apart from the accounts so that a thousand pools fit in the cache.
struct Resizable {
    key: u32,
    wanted: u32,
    granted: u32,
}

/// A local pool, or a set of exclusive buffers.
pub(super) struct Account {
    pub name: Name,
    pub exclusive: bool,
    pub config: PoolConfig,
    pub stock: Arc<Stock>,
    /// Gives the order of creation.
    pub serial: u64,
    /// The quota.
    pub size: u32,
    /// Idle or lent.
    pub held: u32,
    pub destroyed: bool,
    /// By the serial of their request.
    pub waiters: BTreeMap<u64, Waker>,
    /// In `waiting` or `filling`.
    queued: bool,
    has_handle: bool,
}

impl Account {
    /// A destroyed pool is listed until its last buffer is back.
    pub fn is_listed(&self) -> bool {
        !self.destroyed || self.held > 0
    }

    fn may_overdraw(&self) -> bool {
        self.held.checked_sub(self.size).is_some_and(|over| over < self.config.overdraft)
    }
}

impl Ledger {
    pub fn new(free_list: FreeList) -> Self {
        Self {
            free_list,
            booked: 0,
            accounts: Slab::new(),
            ids: HashSet::default(),
            resizable: Vec::new(),
            waiting: Vec::new(),
            filling: Vec::new(),
            woken: Vec::new(),
            next_serial: 0,
            recent_peak: 0,
        }
    }

    pub fn total(&self) -> u32 {
        self.free_list.mapping().segment_count()
    }

    pub fn unbooked(&self) -> u32 {
        self.total() - self.booked
    }

    pub fn serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial
    }

    /// Books `config.required`, which the caller has seen to fit.
    pub fn open(
        &mut self,
        network: &Arc<Network>,
        name: Name,
        config: PoolConfig,
        exclusive: bool,
    ) -> Arc<Stock> {
        let key = self.accounts.vacant_key();
        let stock = Stock::open(network, key, config.max_buffers_per_channel);
        let serial = self.serial();
        self.booked += config.required;
        self.accounts.insert(Account {
            name,
            exclusive,
            config,
            stock: stock.clone(),
            serial,
            size: config.required,
            held: 0,
            destroyed: false,
            waiters: BTreeMap::new(),
            queued: false,
            has_handle: true,
        });
        if config.required < config.max {
            self.resizable.push(Resizable {
                key: key as u32,
                wanted: config.max - config.required,
                granted: 0,
            });
        }
        // An exclusive request takes its segments only after the pools have shrunk to make room.
        if exclusive {
            self.redistribute();
            self.refresh(key);
        } else {
            self.refresh(key);
            self.redistribute();
        }
        stock
    }

    /// Takes an idle segment, or else an overdraft one.
    pub fn lend(&mut self, key: usize, subpartition: Option<u32>) -> Option<Segment> {
        let account = &mut self.accounts[key];
        let mut shelf = account.stock.shelf();
        if shelf.idle.is_empty()
            && account.may_overdraw()
            && let Some(segment) = self.free_list.take_one(key as u32, &account.stock)
        {
            shelf.idle.push(segment);
            account.held += 1;
        }
        let segment = shelf.lend(subpartition);
        drop(shelf);
        self.enforce_size(key);
        segment
    }

    /// Takes a buffer that could not simply go back on its shelf.
    pub fn recycle(&mut self, segment: Segment) {
        let key = segment.home().key;
        let account = &self.accounts[key];
        if account.held > account.size || account.destroyed {
            account.stock.shelf().write_off(&segment);
            self.give_back(key, [segment]);
            self.refresh(key);
            self.retire(key);
        } else {
            account.stock.shelf().restock(segment);
            self.refresh(key);
        }
    }

    /// Returns up to `count` idle exclusive segments, and their booking. Says how many that was.
    pub fn release_exclusive(&mut self, key: usize, count: usize) -> usize {
        let segments = self.take_idle(key, count);
        let released = segments.len();
        self.resize_exclusive(key, self.accounts[key].size - released as u32);
        self.give_back(key, segments);
        self.redistribute();
        released
    }

    /// Moves the idle segments of one exclusive account to another, with their booking.
    pub fn move_exclusive(&mut self, from: usize, to: usize) {
        let segments = self.take_idle(from, usize::MAX);
        let count = segments.len() as u32;
        let stock = &self.accounts[to].stock;
        // By way of the free list, and off it again before anybody is offered them.
        segments.into_iter().for_each(|segment| self.free_list.put_one(segment));
        stock.shelf().idle.extend((0..count).filter_map(|_| self.free_list.take_one(to as u32, stock)));
        self.accounts[from].held -= count;
        self.accounts[to].held += count;
        self.resize_exclusive(from, self.accounts[from].size - count);
        self.resize_exclusive(to, self.accounts[to].size + count);
        self.refresh(to);
    }

    pub fn destroy(&mut self, key: usize) {
        let account = &self.accounts[key];
        if account.destroyed {
            return;
        }
        if !account.exclusive {
            // Flink empties the pool while it is live and its flag is stale. If that says "available",
            // the pool is passed over, and otherwise it may take one of its own segments again.
            if account.stock.shelf().is_ready() {
                self.dequeue(key);
            }
            while self.give_back_one(key) {}
        }
        self.dequeue(key);
        self.accounts[key].destroyed = true;
        self.refresh(key);
        let idle = self.take_idle(key, usize::MAX);
        self.give_back(key, idle);
        self.booked -= self.accounts[key].config.required;
        self.resizable.retain(|pool| pool.key as usize != key);
        self.redistribute();
        self.retire(key);
    }

    /// Destroys the exclusive requests that are still short.
    pub fn abandon_filling(&mut self) {
        while let Some(&key) = self.filling.last() {
            self.destroy(key);
        }
    }

    /// Destroys the pool, whose handle is gone.
    pub fn close(&mut self, key: usize) {
        self.destroy(key);
        let account = &mut self.accounts[key];
        account.has_handle = false;
        if !account.is_listed() {
            self.accounts.remove(key);
        }
    }

    /// Keeps a segment at hand, so that "available" is a promise, and tells the fast path and the waiters.
    pub fn refresh(&mut self, key: usize) {
        let account = &mut self.accounts[key];
        let mut shelf = account.stock.shelf();
        let room = if account.destroyed { 0 } else { account.size.saturating_sub(account.held) };
        let wanted = if account.exclusive { room } else { room.min(shelf.idle.is_empty().into()) } as usize;
        let before = shelf.idle.len();
        shelf.idle.extend((0..wanted).map_while(|_| self.free_list.take_one(key as u32, &account.stock)));
        let count = shelf.idle.len() - before;
        account.held += count as u32;
        if count < wanted && !mem::replace(&mut account.queued, true) {
            if account.exclusive { &mut self.filling } else { &mut self.waiting }.push(key);
        }

        let growing = account.held < account.size && !account.destroyed;
        shelf.ask_ledger_below =
            if growing { 2 } else { (account.destroyed || account.may_overdraw()).into() };
        // Diverting before looking is what rules out a lost wake-up.
        let must_decide = account.destroyed || account.held > account.size;
        account.stock.divert_recycles(&mut shelf, must_decide || !account.waiters.is_empty());
        let ready = shelf.is_ready() && !(account.exclusive && growing);
        if !account.waiters.is_empty() && (ready || account.destroyed) {
            self.woken.extend(mem::take(&mut account.waiters).into_values());
            account.stock.divert_recycles(&mut shelf, must_decide);
        }
    }

    /// Moves segments that `key` held to the global pool, and offers them to all who wait.
    fn give_back(
        &mut self,
        key: usize,
        segments: impl IntoIterator<Item = Segment, IntoIter: ExactSizeIterator>,
    ) {
        let segments = segments.into_iter();
        if segments.len() == 0 {
            return;
        }
        self.recent_peak = self.recent_peak.max(self.total() - self.free_list.free().len() as u32);
        self.accounts[key].held -= segments.len() as u32;
        segments.for_each(|segment| self.free_list.put_one(segment));
        // In Flink the two kinds race. Exclusive requests go first here: they have a timeout to meet.
        let (filling, waiting) = (mem::take(&mut self.filling), mem::take(&mut self.waiting));
        for key in filling.into_iter().chain(waiting.into_iter().rev()) {
            let account = &mut self.accounts[key];
            // With nothing to give it and nothing that could have come back, a pool need not be locked.
            if self.free_list.free().is_empty() && account.held == 0 && !account.exclusive {
                self.waiting.push(key);
            } else {
                account.queued = false;
                self.refresh(key);
            }
        }
    }

    fn give_back_one(&mut self, key: usize) -> bool {
        let segment = self.accounts[key].stock.shelf().idle.pop();
        let found = segment.is_some();
        self.give_back(key, segment);
        found
    }

    fn take_idle(&mut self, key: usize, count: usize) -> Vec<Segment> {
        let mut shelf = self.accounts[key].stock.shelf();
        let keep = shelf.idle.len().saturating_sub(count);
        shelf.idle.split_off(keep)
    }

    fn redistribute(&mut self) {
        let mut resizable = mem::take(&mut self.resizable);
        let mut shares = Shares::new(self.unbooked(), resizable.iter().map(|pool| pool.wanted));
        for pool in &mut resizable {
            let granted = shares.next(pool.wanted);
            if mem::replace(&mut pool.granted, granted) != granted {
                self.resize(pool.key as usize, granted);
            }
        }
        self.resizable = resizable;
    }

    fn resize(&mut self, key: usize, granted: u32) {
        let account = &mut self.accounts[key];
        let old_size = mem::replace(&mut account.size, account.config.required + granted);
        // Far from its quota before and after, the pool has nothing to do, and is not even locked.
        if account.held >= old_size.min(account.size) {
            self.enforce_size(key);
        }
    }

    /// Returns the idle segments beyond the pool's size. Buffers in use are never taken back.
    fn enforce_size(&mut self, key: usize) {
        // First, so that no recycle can slip onto the shelf after the last look at it.
        self.refresh(key);
        let is_over = |account: &Account| account.held > account.size;
        if is_over(&self.accounts[key]) {
            while is_over(&self.accounts[key]) && self.give_back_one(key) {}
            self.refresh(key);
        }
    }

    fn resize_exclusive(&mut self, key: usize, size: u32) {
        let account = &mut self.accounts[key];
        self.booked = self.booked - account.size + size;
        (account.size, account.config.required, account.config.max) = (size, size, size);
    }

    fn dequeue(&mut self, key: usize) {
        if mem::take(&mut self.accounts[key].queued) {
            self.waiting.retain(|&queued| queued != key);
            self.filling.retain(|&queued| queued != key);
        }
    }

    /// Frees the id of a destroyed pool whose last buffer has just come back.
    fn retire(&mut self, key: usize) {
        let account = &self.accounts[key];
        if !account.is_listed() {
            if !account.exclusive {
                self.ids.remove(&account.name);
            }
            if !account.has_handle {
                self.accounts.remove(key);
            }
        }
    }
}
