//! Managed memory: one arena, a budget per slot, and owners that draw on it.
//!
//! Ownership is Rust ownership. [`Pages`], a [`Reservation`] and a [`Lease`] give their memory back when
//! dropped, and nothing takes it from under them. One lock guards all budgets and the free list, so a
//! request costs one lock however many pages it has.

mod audit;
mod books;
mod leak;
mod managed;
mod manager;
mod owner;
mod pages;
mod reservation;
mod shortage;
mod usage;

pub use leak::LeakReport;
pub(crate) use managed::ManagedMemory;
pub use manager::MemoryManager;
pub use owner::Owner;
pub use pages::Pages;
pub use reservation::{Lease, Reservation};
pub(crate) use usage::Detail;
pub use usage::{ManagedUsage, OwnerUsage, SharedUsage, SlotUsage};
