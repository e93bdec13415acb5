//! Waiting for a pool without holding a thread.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Instant};

use super::{ledger::Account, stock::Stock};
use crate::journal::Wait;

/// Waits until `is_done`, or until the pool is destroyed.
///
/// Old wakers are dropped after unlocking: one may be all that keeps a task, and its buffers, alive.
pub(super) async fn until(stock: &Arc<Stock>, wait: Wait, is_done: impl Fn(&Account) -> bool) {
    let mut waiter = None;
    poll_fn(|context| {
        let outcome = stock.network.with(|ledger| {
            let account = &ledger.accounts[stock.key];
            if account.destroyed || is_done(account) {
                return (Poll::Ready(()), None);
            }
            let serial = ledger.serial();
            let waiter = waiter.get_or_insert_with(|| Waiter { stock, wait, serial, since: Instant::now() });
            let old = ledger.accounts[stock.key].waiters.insert(waiter.serial, context.waker().clone());
            // Diverts recycles to the ledger, and wakes us at once if one came just before.
            ledger.refresh(stock.key);
            (Poll::Pending, old)
        });
        outcome.0
    })
    .await;
}

/// Takes itself off the pool's list, however the wait ends.
struct Waiter<'a> {
    stock: &'a Stock,
    wait: Wait,
    serial: u64,
    since: Instant,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let (network, key) = (&self.stock.network, self.stock.key);
        network.with(|ledger| {
            ledger.accounts[key].waiters.remove(&self.serial).inspect(|_| ledger.refresh(key))
        });
        network.journal.waited(self.wait, self.since.elapsed());
    }
}
