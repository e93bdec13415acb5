//! Refusals of network segments, worded under the lock that decided them.

use std::collections::BTreeMap;

use super::ledger::{Account, Ledger};
use crate::{Budget, Code, Name, Refusal, Shortage, Unit};

impl Ledger {
    pub fn refuse_booking(&self, asker: &Name, required: u32, segment_size: usize) -> Refusal {
        let (unbooked, total) = (self.unbooked(), self.total());
        let shortage = Shortage {
            needed_bytes: Some((u64::from(self.booked) + u64::from(required)) * segment_size as u64),
            ..Shortage::new(Budget::Network, asker, Unit::Segments, required.into(), unbooked.into())
        };
        let booked = |account: &Account| if account.destroyed { 0 } else { account.config.required };
        let opening = format_args!(
            "Insufficient number of network buffers: required {required}, but only {unbooked} available. \
             The total number of network buffers is currently set to {total} of {segment_size} bytes each."
        );
        Refusal::short(Code::InsufficientNetworkBuffers, opening, self.rank(shortage, booked, segment_size))
    }

    pub fn refuse_timeout(&self, key: usize, segment_size: usize) -> Refusal {
        let Account { name, size, held, serial, .. } = &self.accounts[key];
        let shortage = Shortage::new(Budget::Network, name, Unit::Segments, (*size).into(), (*held).into());
        let others = |account: &Account| if account.serial == *serial { 0 } else { account.held };
        let opening = format_args!(
            "Timeout triggered when requesting exclusive buffers: the segments were booked, but pools did not \
             return them within 'taskmanager.network.memory.buffers-request-timeout'."
        );
        Refusal::short(Code::ExclusiveTimeout, opening, self.rank(shortage, others, segment_size))
    }

    pub fn refuse_dry(&self, key: usize, count: u32, segment_size: usize) -> Refusal {
        let Account { name, size, held, .. } = &self.accounts[key];
        let shortage = Shortage::new(Budget::Pool, name, Unit::Segments, count.into(), 0);
        // A pool below its size is kept dry by the others, and a full one by its own buffers.
        let in_the_way =
            |account: &Account| if held < size || account.stock.key == key { account.held } else { 0 };
        let opening =
            format_args!("No buffer is available, which is back pressure: {held} of {size} are out.");
        Refusal::short(Code::NoBuffer, opening, self.rank(shortage, in_the_way, segment_size))
    }

    /// Adds the largest holders. All channels of one exclusive owner count as one.
    fn rank(&self, shortage: Shortage, segments: impl Fn(&Account) -> u32, segment_size: usize) -> Shortage {
        let mut by_name = BTreeMap::<_, u64>::new();
        for (_, account) in self.accounts.iter().filter(|(_, account)| segments(account) > 0) {
            *by_name.entry(&account.name).or_default() += u64::from(segments(account)) * segment_size as u64;
        }
        shortage.held_by(by_name.into_iter())
    }
}
