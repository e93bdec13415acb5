//! The sort and join cases of `benches/flink/README.md`.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use segmentry::{
    memory::MemoryManager,
    operator::{ExternalSort, HashJoin, OperatorError, Resources, TempSpace},
};
use serde_json::Value;

use crate::measure::{Case, PAGE, summary};

pub const CASES: &[Case] = &[
    ("sort-memory", || throughput(&SORT, ROOMY_BYTES)),
    ("sort-spill", || throughput(&SORT, TIGHT_BYTES)),
    ("join-memory", || throughput(&JOIN, ROOMY_BYTES)),
    ("join-spill", || throughput(&JOIN, TIGHT_BYTES)),
];

pub const ROOMY_BYTES: u64 = 384 << 20;
pub const TIGHT_BYTES: u64 = 32 << 20;

const SORT_RECORDS: u64 = 2_000_000;
const BUILD_RECORDS: u64 = 1_000_000;
const PROBE_RECORDS: u64 = 4_000_000;

/// The time up to the last result, and the checksum.
type Outcome = Result<(Duration, u64), OperatorError>;

struct Workload {
    run: fn(Resources) -> Outcome,
    records: u64,
    checksum: u64,
}

const SORT: Workload = Workload { run: sort, records: SORT_RECORDS, checksum: 0x0e6b_9637_b4ba_5cdb };
const JOIN: Workload =
    Workload { run: join, records: BUILD_RECORDS + PROBE_RECORDS, checksum: 0xc14f_edcc_5ab6_70c0 };

/// One run to warm up, then three to nine.
fn throughput(workload: &Workload, budget_bytes: u64) -> Value {
    let memory = MemoryManager::new(budget_bytes, PAGE).unwrap();
    let run = || {
        let resources = resources(&memory);
        let progress = resources.progress.clone();
        let (time, checksum) = (workload.run)(resources).unwrap();
        assert_eq!(checksum, workload.checksum);
        assert_eq!(progress.spilled_bytes() > 0, budget_bytes == TIGHT_BYTES);
        assert!(memory.is_empty());
        (workload.records as f64 / time.as_secs_f64(), checksum)
    };
    let (start, (_, checksum), mut samples) = (Instant::now(), run(), Vec::new());
    while samples.len() < 3 || samples.len() < 9 && start.elapsed() < Duration::from_secs(7) {
        samples.push(run().0);
    }
    let mut figures = summary("records/s", samples);
    figures["checksum"] = format!("{checksum:016x}").into();
    figures
}

pub fn splitmix(seed: u64, i: u64) -> u64 {
    let z = seed.wrapping_add((i + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// One record of the cases, rewritten in place.
struct Row([u8; 100]);

impl Row {
    /// Hides the lengths from the compiler, which must not fit the operators to them.
    #[inline]
    fn fill(&mut self, key: u64, v: u64) -> (&[u8], &[u8]) {
        let (words, tail) = self.0.as_chunks_mut::<8>();
        words[0] = key.to_be_bytes();
        for (i, word) in (1..).zip(&mut words[1..]) {
            *word = v.wrapping_mul(2 * i + 1).to_le_bytes();
        }
        tail.copy_from_slice(&((v >> 32) as u32).to_le_bytes());
        black_box(self.0.split_at(8))
    }
}

#[inline]
fn digest(key: &[u8], value: &[u8]) -> u64 {
    let value: &[u8; 92] = value.try_into().unwrap();
    let (words, tail) = value.as_chunks::<8>();
    let ends = u64::from_be_bytes(key.try_into().unwrap())
        .wrapping_add(u32::from_le_bytes(tail.try_into().unwrap()).into());
    words.iter().fold(ends, |sum, word| sum.wrapping_add(u64::from_le_bytes(*word)))
}

pub fn resources(memory: &MemoryManager) -> Resources {
    Resources::new(memory.owner("operator").unwrap(), TempSpace::default())
}

fn sort(resources: Resources) -> Outcome {
    let (start, mut row) = (Instant::now(), Row([0; 100]));
    let mut sort = ExternalSort::new(resources)?;
    for i in 0..SORT_RECORDS {
        let (key, value) = row.fill(splitmix(1, i), splitmix(2, i));
        sort.push(key, value)?;
    }
    let (mut sorted, mut checksum) = (sort.finish()?, 0u64);
    while let Some((key, value)) = sorted.next_record()? {
        checksum = checksum.wrapping_mul(31).wrapping_add(digest(key, value));
    }
    Ok((start.elapsed(), checksum))
}

fn join(resources: Resources) -> Outcome {
    let (start, mut row) = (Instant::now(), Row([0; 100]));
    let mut join = HashJoin::new(resources)?;
    for i in 0..BUILD_RECORDS {
        let (key, value) = row.fill(splitmix(1, i), splitmix(2, i));
        join.push(key, value)?;
    }
    let mut checksum = 0u64;
    let mut emit = |key: &[u8], build: &[u8], probe: &[u8]| {
        checksum = checksum.wrapping_add(digest(key, build) ^ digest(key, probe));
        Ok::<_, OperatorError>(())
    };
    let mut probe = join.into_probe()?;
    for i in 0..PROBE_RECORDS {
        let v = splitmix(3, i);
        let (key, value) = row.fill(splitmix(1, ((v >> 32) * BUILD_RECORDS) >> 32), v);
        probe.push(key, value, &mut emit)?;
    }
    probe.finish(&mut emit)?;
    Ok((start.elapsed(), checksum))
}
