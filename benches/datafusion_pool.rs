//! Times `SlotPool` beside DataFusion's own pool that tracks consumers. Prints JSON lines.
//!
//!     cargo bench --no-default-features --features datafusion --bench datafusion_pool

#[path = "cases/measure.rs"]
#[allow(dead_code)]
mod measure;

use std::{hint::black_box, num::NonZero, sync::Arc};

use datafusion_execution::memory_pool::{GreedyMemoryPool, MemoryConsumer, MemoryPool, TrackConsumersPool};
use measure::{PAGE, latency, together};
use segmentry::{datafusion::SlotPool, memory::MemoryManager};
use serde_json::json;

const BUDGET: usize = 256 << 20;

fn grow_and_shrink(pool: &Arc<dyn MemoryPool>) -> impl FnMut(usize) + use<> {
    let reservation = MemoryConsumer::new("ExternalSorter[0]").register(pool);
    move |rounds| {
        for _ in 0..rounds {
            reservation.try_grow(black_box(1 << 20)).unwrap();
            reservation.shrink(black_box(1 << 20));
        }
    }
}

fn main() {
    let pools: [Arc<dyn MemoryPool>; 2] = [
        Arc::new(SlotPool::new(MemoryManager::new(BUDGET as u64, PAGE).unwrap())),
        Arc::new(TrackConsumersPool::new(GreedyMemoryPool::new(BUDGET), NonZero::new(5).unwrap())),
    ];
    for pool in pools {
        let _others: Vec<_> = (0..100).map(|_| MemoryConsumer::new("other").register(&pool)).collect();
        let one = latency("ns/pair", 1, grow_and_shrink(&pool));
        let two = latency("ns/pair", 2, together(grow_and_shrink(&pool), grow_and_shrink(&pool)));
        let figures = json!({"unit": one["unit"], "one_thread": one["median"], "two_threads": two["median"]});
        println!("{}", json!({pool.name(): figures}));
    }
}
