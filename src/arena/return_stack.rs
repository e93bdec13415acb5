//! A lock-free stack that any thread pushes to, and that is only ever emptied whole.
//!
//! Nothing pops a single node, so there is no ABA problem and no node is read while it may be freed.

use std::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr,
};

use crate::sync::atomic::{AtomicPtr, Ordering};

/// A value with room for the stack's link, allocated once however often it is pushed.
pub(crate) struct Linked<T>(Box<Node<T>>);

struct Node<T> {
    value: T,
    next: *mut Node<T>,
}

// SAFETY: `next` means nothing outside a stack, so this is a `Box<T>`.
unsafe impl<T: Send> Send for Linked<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Linked<T> {}

impl<T> Linked<T> {
    pub fn new(value: T) -> Self {
        Self(Box::new(Node { value, next: ptr::null_mut() }))
    }
}

impl<T> Deref for Linked<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> DerefMut for Linked<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

/// A value that keeps alive the stack that it returns to, which spares each trip a reference count.
pub(crate) trait Homing: Sized {
    fn home(&self) -> &ReturnStack<Self>;
}

/// Alone in its cache line, since pushers contend for it.
#[repr(align(128))]
pub(crate) struct ReturnStack<T> {
    /// Null when empty, [`closed`] when closed.
    head: AtomicPtr<Node<T>>,
    owns: PhantomData<std::sync::Mutex<Linked<T>>>,
}

/// No node lives at an odd address.
fn closed<T>() -> *mut Node<T> {
    ptr::without_provenance_mut(1)
}

impl<T: Homing> Linked<T> {
    /// Pushes this on its home stack, or hands it back if that is closed.
    #[inline]
    pub fn return_home(self) -> Result<(), Self> {
        let node = Box::into_raw(self.0);
        // SAFETY: the node is ours, and keeps its home alive, until the exchange succeeds. Neither is used
        // after that; as in `Arc::drop`, the atomic may be freed as soon as the exchange has taken effect.
        unsafe {
            let head = &raw const (*node).value.home().head;
            let mut next = (*head).load(Ordering::Relaxed);
            while next != closed() {
                (*node).next = next;
                match (*head).compare_exchange_weak(next, node, Ordering::Release, Ordering::Relaxed) {
                    Ok(_) => return Ok(()),
                    Err(newer) => next = newer,
                }
            }
            Err(Self(Box::from_raw(node)))
        }
    }
}

/// Callers of `drain` and `drain_and_set` hold one lock, or else a drain might reopen a closed stack.
impl<T> ReturnStack<T> {
    pub fn new() -> Self {
        Self { head: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// Hands every value to `take`, newest first.
    #[inline]
    pub fn drain(&self, take: impl FnMut(Linked<T>)) {
        let head = self.head.load(Ordering::Relaxed);
        if !head.is_null() && head != closed() {
            self.drain_and_set(false, take);
        }
    }

    /// Drains the stack, and opens or closes it in the same atomic step.
    #[inline]
    pub fn drain_and_set(&self, close: bool, mut take: impl FnMut(Linked<T>)) {
        let mut next = self.head.swap(if close { closed() } else { ptr::null_mut() }, Ordering::Acquire);
        while !next.is_null() && next != closed() {
            // SAFETY: every node came from `Box::into_raw`, and the swap made the whole chain ours.
            let node = unsafe { Box::from_raw(next) };
            next = node.next;
            take(Linked(node));
        }
    }
}

impl<T> Drop for ReturnStack<T> {
    fn drop(&mut self) {
        self.drain(drop);
    }
}

#[cfg(all(test, segmentry_loom))]
mod model {
    use std::sync::Arc;

    use loom::{cell::Cell, thread};

    use super::*;

    struct Item {
        home: Arc<ReturnStack<Item>>,
        /// Loom checks that the drainer's read comes after the pusher's write.
        payload: Cell<u32>,
    }

    impl Homing for Item {
        fn home(&self) -> &ReturnStack<Self> {
            &self.home
        }
    }

    #[test]
    fn each_value_is_drained_or_handed_back_exactly_once() {
        loom::model(|| {
            let stack = Arc::new(ReturnStack::new());
            let pushers = [1, 2].map(|value| {
                let item = Linked::new(Item { home: stack.clone(), payload: Cell::new(0) });
                thread::spawn(move || {
                    item.payload.set(value);
                    item.return_home().err().map_or(0, |item| item.payload.get())
                })
            });
            let mut sum = 0;
            stack.drain(|item| sum += item.payload.get());
            stack.drain_and_set(true, |item| sum += item.payload.get());
            sum += pushers.map(|pusher| pusher.join().unwrap()).iter().sum::<u32>();
            stack.drain(|_| panic!("a closed stack took a value"));
            assert_eq!(sum, 3);
        });
    }
}
