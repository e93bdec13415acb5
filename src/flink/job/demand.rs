//! What each subtask's partitions and gates take. Channels are counted by ranges, never listed.

use std::ops::Range;

use super::{Edge, Job};
use crate::{
    flink::{
        Config, Refusal, RefusalCode,
        config::keys::{self, Key},
    },
    network::sizing::{BufferSettings, GateSize, PartitionSize, PoolSpec},
};

/// Which size of the pools is added up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// What the tasks need to start.
    Required,
    /// What they use when memory allows.
    Full,
    /// What they may need while they restore an unaligned checkpoint.
    Restore,
}

/// The pools of one subtask.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskPools {
    /// One for each output.
    pub partitions: Vec<PartitionSize>,
    /// One for each input.
    pub gates: Vec<GateSize>,
    /// The segments that its remote channels hold.
    pub exclusive: u64,
}

impl TaskPools {
    /// What the subtask needs to start.
    pub fn required(&self) -> u64 {
        let minimums =
            self.partitions.iter().map(|pool| pool.min).chain(self.gates.iter().map(|pool| pool.min));
        minimums.map(u64::from).sum::<u64>() + self.exclusive
    }
}

impl Config {
    /// The options that decide the sizes of pools.
    pub fn buffer_settings(&self) -> Result<BufferSettings, Refusal> {
        let at_least = |key: Key, least: u32| {
            let checked = |value: i32| u32::try_from(value).ok().filter(|&value| value >= least);
            let expected = format!("{least} or more");
            let refuse = || self.refuse_value(RefusalCode::InvalidValue, key, &expected, key.usual);
            self.get(key)?.map(|value| checked(value).ok_or_else(refuse)).transpose()
        };
        let default = BufferSettings::default();
        Ok(BufferSettings {
            buffers_per_channel: at_least(keys::BUFFERS_PER_CHANNEL, 0)?
                .unwrap_or(default.buffers_per_channel),
            floating_buffers_per_gate: at_least(keys::FLOATING_BUFFERS, 1)?
                .unwrap_or(default.floating_buffers_per_gate),
            max_required_per_gate: at_least(keys::GATE_THRESHOLD, 1)?,
            sort_shuffle_min_buffers: at_least(keys::SORT_SHUFFLE_BUFFERS, 1)?
                .unwrap_or(default.sort_shuffle_min_buffers),
            sort_shuffle_min_parallelism: at_least(keys::SORT_SHUFFLE_PARALLELISM, 0)?
                .unwrap_or(default.sort_shuffle_min_parallelism),
        })
    }
}

/// One pool of one subtask.
pub struct Pool {
    pub vertex: usize,
    pub subtask: u32,
    pub edge: usize,
    pub spec: PoolSpec,
}

impl Job {
    /// The pools of every subtask, given each one's TaskManager as `placement[vertex][subtask]`.
    ///
    /// A channel with an end that has no place yet counts as remote.
    pub fn task_pools(
        &self,
        settings: &BufferSettings,
        placement: &[Vec<Option<u32>>],
    ) -> Vec<Vec<TaskPools>> {
        let place = |vertex: usize, subtask: u32| *placement.get(vertex)?.get(subtask as usize)?;
        let sorted = |(index, vertex): (usize, &super::Vertex)| {
            let mut places: Vec<_> =
                (0..vertex.parallelism).map(|subtask| (place(index, subtask), subtask)).collect();
            places.sort_unstable();
            places
        };
        let by_place: Vec<_> = self.vertices.iter().enumerate().map(sorted).collect();
        let mut tasks: Vec<_> = self
            .vertices
            .iter()
            .map(|vertex| vec![TaskPools::default(); vertex.parallelism as usize])
            .collect();
        for edge in &self.edges {
            for (subtask, task) in (0..).zip(&mut tasks[edge.producer]) {
                let size = settings.partition(edge.exchange, self.subpartitions(edge, subtask));
                task.partitions.push(size);
            }
            for (subtask, task) in (0..).zip(&mut tasks[edge.consumer]) {
                let (producers, here) = (self.producers(edge, subtask), place(edge.consumer, subtask));
                let before =
                    |subtask| by_place[edge.producer].partition_point(|&entry| entry < (here, subtask));
                let local = here.map_or(0, |_| before(producers.end) - before(producers.start));
                let size = settings.gate(edge.exchange, producers.len() as u32);
                task.gates.push(size);
                task.exclusive += u64::from(size.exclusive((producers.len() - local) as u32));
            }
        }
        tasks
    }

    /// The unnamed pools of the subtasks on one TaskManager: `present[vertex]`, sorted. Unless `remote`, no
    /// channel leaves it. A batch task's producers are gone, and so count as elsewhere.
    pub(super) fn pools<'a>(
        &'a self,
        settings: BufferSettings,
        present: &'a [Vec<u32>],
        remote: bool,
    ) -> impl Iterator<Item = Pool> + 'a {
        self.edges.iter().enumerate().flat_map(move |(index, edge)| {
            let spec = |required, max, subpartitions, exclusive| PoolSpec {
                name: String::new(),
                required,
                max,
                subpartitions,
                exclusive,
            };
            let partitions = present[edge.producer].iter().map(move |&subtask| {
                let subpartitions = self.subpartitions(edge, subtask);
                let size = settings.partition(edge.exchange, subpartitions);
                Pool {
                    vertex: edge.producer,
                    subtask,
                    edge: index,
                    spec: spec(size.min, size.max, subpartitions, 0),
                }
            });
            let gates = present[edge.consumer].iter().map(move |&subtask| {
                let producers = self.producers(edge, subtask);
                let before = |end| present[edge.producer].partition_point(|&subtask| subtask < end);
                let local = if self.batch { 0 } else { before(producers.end) - before(producers.start) };
                let size = settings.gate(edge.exchange, producers.len() as u32);
                let exclusive = if remote { size.exclusive((producers.len() - local) as u32) } else { 0 };
                Pool {
                    vertex: edge.consumer,
                    subtask,
                    edge: index,
                    spec: spec(size.min, size.max, 0, exclusive),
                }
            });
            partitions.chain(gates)
        })
    }
}

/// Adds up pools by one measure.
#[derive(Clone, Copy)]
pub struct Pricing<'a> {
    pub job: &'a Job,
    pub settings: BufferSettings,
    pub measure: Measure,
}

impl Pricing<'_> {
    pub fn partition(&self, edge: &Edge, subtask: u32) -> i64 {
        let size = self.settings.partition(edge.exchange, self.job.subpartitions(edge, subtask));
        if self.measure == Measure::Full { size.max.into() } else { size.min.into() }
    }

    /// What a gate costs with every channel remote, and what each local one saves of that.
    pub fn gate(&self, edge: &Edge, producers: &Range<u32>) -> (i64, i64) {
        let size = self.settings.gate(edge.exchange, producers.len() as u32);
        let per_channel = i64::from(size.exclusive_per_channel);
        let exclusive = per_channel * producers.len() as i64;
        match self.measure {
            Measure::Required => (i64::from(size.min) + exclusive, per_channel),
            Measure::Full => (i64::from(size.max) + exclusive, per_channel),
            // A channel with saved data takes its exclusive buffers even when it is local.
            Measure::Restore => (i64::from(size.min) + exclusive + per_channel, 0),
        }
    }
}
