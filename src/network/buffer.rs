//! A network buffer.

use super::stock::Node;
use crate::{SegmentMut, SegmentRef};

/// A segment on loan from a pool. It starts empty, and dropping it, on any thread, recycles it.
#[must_use]
pub struct Buffer(Option<Node>);

impl Buffer {
    #[inline]
    pub(super) fn of(node: Node) -> Self {
        Self(Some(node))
    }

    /// The buffer, for reading.
    #[inline]
    pub fn view(&self) -> SegmentRef<'_> {
        self.0.as_ref().expect("taken only on drop").segment.view()
    }

    /// The buffer, for writing.
    #[inline]
    pub fn view_mut(&mut self) -> SegmentMut<'_> {
        self.0.as_mut().expect("taken only on drop").segment.view_mut()
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if let Some(Err(node)) = self.0.take().map(Node::return_home) {
            recycle_at_ledger(node);
        }
    }
}

#[cold]
fn recycle_at_ledger(node: Node) {
    // The node may be all that keeps the network alive, and it lets go of it under the lock.
    let network = node.stock().network.clone();
    network.with(|ledger| ledger.recycle(node));
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Buffer").field("written", &self.view().written().len()).finish()
    }
}
