//! The ring of `buffer-handoff`, built as on Flink's side: the two threads share its slots and no counter.
#![allow(unsafe_code)]

use std::{
    cell::UnsafeCell,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

const SLOTS: usize = 256;

struct Slot<T> {
    is_full: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: a value is the one sender's while its slot is empty, and the one receiver's while it is full.
unsafe impl<T: Send> Sync for Slot<T> {}

/// A function that sends, which panics if the ring is full, and one that receives.
pub fn ring<T: Send>() -> (impl FnMut(T) + Send, impl FnMut() -> Option<T> + Send) {
    let empty = |_| Slot { is_full: AtomicBool::new(false), value: UnsafeCell::new(None) };
    let slots = Arc::new(std::array::from_fn::<_, SLOTS, _>(empty));
    let (same_slots, mut sent, mut received) = (slots.clone(), 0, 0);
    let send = move |value| {
        let slot = &slots[sent % SLOTS];
        assert!(!slot.is_full.load(Ordering::Acquire));
        // SAFETY: the slot is empty.
        unsafe { *slot.value.get() = Some(value) };
        slot.is_full.store(true, Ordering::Release);
        sent += 1;
    };
    let receive = move || {
        let slot = &same_slots[received % SLOTS];
        // SAFETY: the slot is full.
        let value = slot.is_full.load(Ordering::Acquire).then(|| unsafe { (*slot.value.get()).take() })?;
        slot.is_full.store(false, Ordering::Release);
        received += 1;
        value
    };
    (send, receive)
}
