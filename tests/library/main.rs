//! The memory layer through its public API.

mod managed;
mod network;
mod properties;
mod segments;
mod slots;
mod traces;

use segmentry::{Config, Slot, SlotRequest, TaskManager};

const PAGE: usize = 4096;

fn task_manager(pages: u64, segments: u64) -> TaskManager {
    let (managed_memory, network_memory) = (pages * PAGE as u64, segments * PAGE as u64);
    TaskManager::new(Config { managed_memory, network_memory, segment_size: PAGE, ..Config::default() })
        .unwrap()
}

fn slot(task_manager: &TaskManager, id: &str, pages: u64) -> Slot {
    let request =
        SlotRequest { id: Some(id), managed_memory: Some(pages * PAGE as u64), ..SlotRequest::default() };
    task_manager.allocate_slot(request).unwrap()
}

#[track_caller]
fn assert_all_returned(task_manager: &TaskManager) {
    assert_eq!(task_manager.audit().problems, [""; 0]);
    let segmentry::Snapshot { managed, network, .. } = task_manager.snapshot();
    assert_eq!((managed.unassigned_bytes, managed.free_pages), (managed.total_bytes, managed.total_pages));
    assert_eq!((network.available_segments, network.required_segments), (network.total_segments, 0));
    assert_eq!((network.pools, network.exclusive), (vec![], vec![]));
}
