//! Bytes that are booked against a slot but allocated elsewhere.

use super::{Owner, shortage::Request};
use crate::Refusal;

/// Bytes that one owner has booked for memory that it allocates itself. Dropping it gives them back.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    owner: Owner,
    bytes: u64,
}

impl Reservation {
    pub(super) fn empty(owner: Owner) -> Self {
        Self { owner, bytes: 0 }
    }

    /// Who the bytes are booked to.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// How many bytes are booked.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Books `bytes` more, or none and says why.
    #[inline]
    pub fn grow(&mut self, bytes: u64) -> Result<(), Refusal> {
        self.try_grow(bytes).map_err(|refusal| self.owner.memory().journal.refuse(refusal))
    }

    /// Like [`Self::grow`], for an owner that will spill instead: a refusal is counted and makes no event.
    #[inline]
    pub fn try_grow(&mut self, bytes: u64) -> Result<(), Refusal> {
        let mut books = self.owner.memory().books();
        if !books.try_charge(self.owner.key(), bytes) {
            return Err(books.refuse(self.owner.key(), Request::Bytes(bytes)));
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Books memory that is in use already. What exceeds the budget shows as the slot's overdraft.
    #[inline]
    pub fn force_grow(&mut self, bytes: u64) {
        self.bytes += self.owner.memory().books().force_charge(self.owner.key(), bytes);
    }

    /// Gives back up to `bytes`, and says how many that was.
    #[inline]
    pub fn release(&mut self, bytes: u64) -> u64 {
        let bytes = bytes.min(self.bytes);
        self.owner.memory().books().credit(self.owner.key(), bytes);
        self.bytes -= bytes;
        bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(u64::MAX);
    }
}

/// A share in a resource of the slot. Dropping the last lease gives the resource's bytes back.
#[derive(Debug)]
#[must_use]
pub struct Lease {
    _account: Owner,
    bytes: u64,
}

impl Lease {
    pub(super) fn of(account: Owner, bytes: u64) -> Self {
        Self { _account: account, bytes }
    }

    /// The size of the resource, which its first lease set.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
