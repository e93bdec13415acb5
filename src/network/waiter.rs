//! Waiting for a pool without holding a thread.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Instant};

use super::{ledger::Account, stock::Stock};
use crate::journal::Wait;

/// Waits until `is_done`, or until the pool is destroyed.
pub(super) async fn until(stock: &Arc<Stock>, wait: Wait, is_done: impl Fn(&Account) -> bool) {
    let mut waiter = None;
    poll_fn(|context| {
        stock.network.with(|ledger| {
            let account = &ledger.accounts[stock.key];
            if account.destroyed || is_done(account) {
                return Poll::Ready(());
            }
            let serial = ledger.serial();
            let waiter = waiter.get_or_insert_with(|| Waiter { stock, wait, serial, since: Instant::now() });
            ledger.accounts[stock.key].waiters.insert(waiter.serial, context.waker().clone());
            // Diverts recycles to the ledger, and wakes us at once if one came just before.
            ledger.refresh(stock.key);
            Poll::Pending
        })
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
            if ledger.accounts[key].waiters.remove(&self.serial).is_some() {
                ledger.refresh(key);
            }
        });
        network.journal.waited(self.wait, self.since.elapsed());
    }
}
