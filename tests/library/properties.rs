//! Whatever is done, from however many threads: free + held = total, no segment has two holders, nobody
//! sees another's bytes, and all is back at the end. Only success or a typed refusal is allowed.
//!
//! `SEGMENTRY_STRESS_OPERATIONS` and `SEGMENTRY_SEED` give the long form.

use std::{
    env,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use fastrand::Rng;
use proptest::{prelude::*, test_runner::RngSeed};
use segmentry::{
    Refusal, SegmentMut, SegmentRef, SlotRequest, TaskEnvironment, TaskManager,
    memory::{Lease, Pages, Reservation},
    network::{Buffer, ExclusiveBuffers, LocalPool, PoolConfig},
};

use crate::{PAGE, assert_all_returned, task_manager};

/// What is passed between threads. Each segment has a stamp that only its holder knows.
#[derive(Default)]
struct Commons {
    pools: Vec<Arc<LocalPool>>,
    buffers: Vec<(Buffer, u64)>,
}

struct Actor<'a> {
    task_manager: &'a TaskManager,
    commons: &'a Mutex<Commons>,
    pages: Vec<(Pages, u64)>,
    others: Vec<Other>,
}

#[allow(dead_code)]
enum Other {
    Reservation(Reservation),
    Lease(Lease),
    Task(TaskEnvironment),
    Exclusive(ExclusiveBuffers),
}

fn stamp(mut segment: SegmentMut<'_>, stamp: u64) {
    assert!(segment.view().written().is_empty());
    assert_eq!(segment.view().read(0), Ok(0_u64));
    segment.append(&stamp.to_ne_bytes());
    if stamp.is_multiple_of(16) {
        let bytes = segment.into_slice();
        assert_eq!(bytes[8..], [0; PAGE - 8]);
        bytes[8..].fill(0xEE);
    }
}

fn verify(segment: SegmentRef<'_>, stamp: u64) {
    assert_eq!(segment.read(0), Ok(stamp));
}

fn take_any<T>(items: &mut Vec<T>, rng: &mut Rng) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.usize(..items.len())))
}

impl<'a> Actor<'a> {
    fn new(task_manager: &'a TaskManager, commons: &'a Mutex<Commons>) -> Self {
        Self { task_manager, commons, pages: Vec::new(), others: Vec::new() }
    }

    fn act(&mut self, rng: &mut Rng) -> Result<(), Refusal> {
        let (task_manager, network) = (self.task_manager, self.task_manager.network());
        let (slot, name, secret) =
            (["s1", "s2", "s3"][rng.usize(..3)], format!("n{}", rng.u8(..6)), rng.u64(1..));
        let memory = || task_manager.slot(slot).map(|slot| slot.memory().clone());
        let commons = || self.commons.lock().unwrap();
        match rng.u8(..100) {
            0..4 => {
                let managed_memory = Some(rng.u64(..30 * PAGE as u64));
                task_manager.allocate_slot(SlotRequest {
                    id: Some(slot),
                    managed_memory,
                    ..Default::default()
                })?;
            }
            4 => drop(task_manager.free_slot(slot)?),
            5..20 => {
                let mut pages = memory()?.owner(&name)?.allocate(rng.usize(..8))?;
                pages.iter_mut().for_each(|page| stamp(page, secret));
                self.pages.push((pages, secret));
            }
            20..38 => {
                if let Some((mut pages, secret)) = take_any(&mut self.pages, rng) {
                    pages.iter().for_each(|page| verify(page, secret));
                    pages.release(rng.usize(..12));
                    self.pages.extend((!pages.is_empty()).then_some((pages, secret)));
                }
            }
            38..40 => {
                let mut reservation = memory()?.owner(&name)?.reservation();
                reservation.grow(rng.u64(..3 * PAGE as u64))?;
                self.others.push(Other::Reservation(reservation));
            }
            40 => self.others.push(Other::Lease(memory()?.lease(&name, rng.f64() / 2.0)?)),
            41 => self.others.push(Other::Task(task_manager.add_task(slot, &name, || ())?)),
            42..44 => {
                let buffers =
                    network.request_exclusive_blocking(&name, rng.u32(..5), Duration::from_micros(20))?;
                self.others.push(Other::Exclusive(buffers));
            }
            44..52 => drop(take_any(&mut self.others, rng)),
            52..55 => {
                let required = rng.u32(1..6);
                let (max, overdraft) = (required + rng.u32(..20), rng.u32(..3));
                let config =
                    PoolConfig { required, max, subpartitions: 2, max_buffers_per_channel: 3, overdraft };
                let pool = network.create_pool(&name, config)?;
                commons().pools.push(Arc::new(pool));
            }
            55 => {
                let pool = take_any(&mut commons().pools, rng);
                pool.inspect(|pool| pool.destroy());
            }
            56..82 => {
                let Some(pool) = rng.choice(&commons().pools).cloned() else { return Ok(()) };
                let subpartition = [None, Some(0), Some(1)][rng.usize(..3)];
                let buffer = match rng.u8(..30) {
                    0 => Some(pool.request_blocking(subpartition, Duration::from_micros(20))?),
                    _ => pool.try_request(subpartition)?,
                };
                if let Some(mut buffer) = buffer {
                    stamp(buffer.view_mut(), secret);
                    commons().buffers.push((buffer, secret));
                }
            }
            82..99 => {
                let taken = take_any(&mut commons().buffers, rng);
                taken.inspect(|(buffer, secret)| verify(buffer.view(), *secret));
            }
            _ => assert_eq!(task_manager.audit().problems, [""; 0]),
        }
        Ok(())
    }
}

fn finish(task_manager: &TaskManager, commons: Mutex<Commons>) {
    drop(commons);
    task_manager.reset();
    assert_all_returned(task_manager);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_books_balance_after_every_step(steps in prop::collection::vec(any::<u64>(), 0..400)) {
        let (task_manager, commons) = (task_manager(48, 24), Mutex::default());
        let mut actor = Actor::new(&task_manager, &commons);
        for step in steps {
            let _refusal = actor.act(&mut Rng::with_seed(step));
            prop_assert_eq!(task_manager.audit().problems, [""; 0]);
            let snapshot = task_manager.snapshot();
            let held_pages: usize = actor.pages.iter().map(|(pages, _)| pages.len()).sum();
            prop_assert_eq!(snapshot.managed.free_pages + held_pages as u64, 48);
            let lent: u32 = snapshot.network.pools.iter().map(|pool| pool.used).sum();
            prop_assert_eq!(lent as usize, commons.lock().unwrap().buffers.len());
        }
        drop(actor);
        finish(&task_manager, commons);
    }
}

#[test]
fn the_books_balance_under_many_threads() {
    const THREADS: u64 = 8;
    let setting = |name, default: u64| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (operations, seed) = (setting("SEGMENTRY_STRESS_OPERATIONS", 200_000), setting("SEGMENTRY_SEED", 1));
    let (task_manager, commons) = (task_manager(48, 24), Mutex::default());
    thread::scope(|scope| {
        for thread in 0..THREADS {
            let (mut actor, mut rng) =
                (Actor::new(&task_manager, &commons), Rng::with_seed(seed * THREADS + thread));
            scope.spawn(move || (0..operations / THREADS).for_each(|_| drop(actor.act(&mut rng))));
        }
    });
    let snapshot = task_manager.snapshot();
    assert!(snapshot.managed.allocations_total > 0 && snapshot.totals.refusals.len() > 5, "{snapshot:?}");
    finish(&task_manager, commons);
}

/// Every request waits for as long as it takes, so one lost wake-up fails the test.
#[test]
fn no_waiter_is_forgotten_while_pools_come_and_go() {
    let task_manager = task_manager(0, 6);
    let network = task_manager.network();
    let shared = network.create_pool("shared", PoolConfig::requiring(1)).unwrap();
    let patience = Duration::from_secs(60);
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                (0..3000)
                    .for_each(|_| (shared.request_blocking(None, patience).unwrap(), thread::yield_now()).1)
            });
        }
        for _ in 0..500 {
            let rival = network.create_pool("rival", PoolConfig::requiring(3)).unwrap();
            let _held = (
                rival.request_blocking(None, patience).unwrap(),
                network.request_exclusive_blocking("channel", 2, patience).unwrap(),
            );
        }
    });
    drop(shared);
    assert_all_returned(&task_manager);
}
