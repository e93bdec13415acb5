//! Whether a job's tasks get their slots and network buffers.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    flink::{
        CheckError, Config, Job, MAX_PARALLELISM, MemoryModel,
        config::keys,
        job::{Cluster, Measure, SlotRule},
    },
    network::sizing::{PoolSpec, UNLIMITED},
};

/// The most edges that a report lists.
const MAX_LISTED_EDGES: usize = 20;
/// The most pools that the busiest TaskManager is listed with.
const MAX_LISTED_POOLS: usize = 100_000;
/// The work after which the search for the highest parallelism stops, in units of [`Job::size`].
const MAX_SEARCH_SIZE: usize = 400_000_000;

/// What a job needs of each TaskManager's network memory.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct NetworkNeed {
    /// What the busiest TaskManager needs in the worst placement.
    pub required_segments: u64,
    /// What each TaskManager has.
    pub available_segments: u64,
    /// There are enough segments, and for a streaming job enough slots.
    pub fits: bool,
    /// Neither placement nor an assumption can change `required_segments`.
    pub exact: bool,
    /// Some placement is known to need `required_segments`. Otherwise it is an upper bound.
    pub reached: bool,
    /// With this many segments every pool has its full size. Null if some pool has no limit.
    pub full_size_segments: Option<u64>,
    /// What restoring an unaligned checkpoint may need. Null unless those are on.
    pub restore_segments: Option<u64>,
    /// The job's tasks run in waves.
    pub batch: bool,
    /// The parallelism of the widest vertex.
    pub parallelism: u32,
    /// The highest such parallelism that fits, on the TaskManagers given or else on as many as it needs.
    pub max_parallelism: Option<u32>,
    /// The TaskManagers given, or else as many as the job's slots need.
    pub task_managers: u32,
    /// The slots that the job needs; for a batch job, those that it can use.
    pub required_slots: u32,
    /// The slots of all TaskManagers.
    pub available_slots: u64,
    /// The edges that take the most on the busiest TaskManager, costliest first.
    pub edges: Vec<EdgeNeed>,
    /// What the files cannot tell, and what was assumed instead.
    pub assumptions: Vec<String>,
}

/// What one edge takes on the busiest TaskManager.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub struct EdgeNeed {
    /// The producer's name.
    pub from: String,
    /// The consumer's name.
    pub to: String,
    /// The wiring and both parallelisms, such as `HASH 8 x 4`.
    pub wiring: String,
    /// What its result partitions require.
    pub output_segments: u64,
    /// What its gates and their channels require.
    pub input_segments: u64,
}

/// A job on TaskManagers of one config.
#[derive(Clone, Copy)]
pub struct Deployment<'a> {
    pub job: &'a Job,
    pub cluster: Cluster,
    task_managers: Option<u32>,
    available: u64,
    unaligned: bool,
}

impl<'a> Deployment<'a> {
    pub fn new(
        job: &'a Job,
        config: &Config,
        model: &MemoryModel,
        task_managers: Option<u32>,
    ) -> Result<Self, CheckError> {
        let cluster = Cluster {
            task_managers: 1,
            slots: model.slots as u32,
            settings: config.buffer_settings()?,
            rule: SlotRule::of(config)?,
        };
        let unaligned = !job.batch && config.get(keys::UNALIGNED)? == Some(true);
        Ok(Self { job, cluster, task_managers, available: model.network_segments, unaligned }.of(job))
    }

    fn of<'b>(&self, job: &'b Job) -> Deployment<'b> {
        let task_managers = self.task_managers.unwrap_or(job.slots().div_ceil(self.cluster.slots));
        let Self { available, unaligned, .. } = *self;
        Deployment {
            job,
            cluster: Cluster { task_managers, ..self.cluster },
            task_managers: self.task_managers,
            available,
            unaligned,
        }
    }

    fn available_slots(&self) -> u64 {
        u64::from(self.cluster.task_managers) * u64::from(self.cluster.slots)
    }

    pub fn has_slots(&self) -> bool {
        self.job.batch || u64::from(self.job.slots()) <= self.available_slots()
    }

    pub fn required(&self) -> u64 {
        self.job.worst(&self.cluster, Measure::Required).segments
    }

    pub fn restore(&self) -> Option<u64> {
        self.unaligned.then(|| self.job.worst(&self.cluster, Measure::Restore).segments)
    }

    pub fn need(&self) -> NetworkNeed {
        let (job, cluster) = (self.job, &self.cluster);
        let worst = job.worst(cluster, Measure::Required);
        let mut edges = vec![EdgeNeed::default(); job.edges.len()];
        let mut unlimited = false;
        for pool in worst.pools(job, cluster) {
            let need = &mut edges[pool.edge];
            let side = if pool.spec.subpartitions > 0 {
                &mut need.output_segments
            } else {
                &mut need.input_segments
            };
            *side += u64::from(pool.spec.required) + u64::from(pool.spec.exclusive);
            unlimited |= pool.spec.max == UNLIMITED;
        }
        for (need, edge) in edges.iter_mut().zip(&job.edges) {
            let (from, to) = (&job.vertices[edge.producer], &job.vertices[edge.consumer]);
            (need.from, need.to) = (from.name.clone(), to.name.clone());
            need.wiring = format!("{} {} x {}", edge.strategy, from.parallelism, to.parallelism);
        }
        edges.retain(|need| need.output_segments + need.input_segments > 0);
        edges.sort_by_key(|need| std::cmp::Reverse(need.output_segments + need.input_segments));
        edges.truncate(MAX_LISTED_EDGES);

        // More groups would need more slots, so a cluster that is just large enough rules them out.
        let just_enough = self.task_managers.is_some() && u64::from(job.slots()) == self.available_slots();
        let groups_matter = !(job.groups_known
            || job.batch
            || job.edges.is_empty()
            || cluster.task_managers == 1
            || just_enough);
        let fits = self.has_slots() && worst.segments <= self.available;
        let mut assumptions = job.assumptions.clone();
        if groups_matter {
            assumptions.push(format!(
                "Only the reply of /jobs/:id has the slot sharing groups: taken as one. With any others the job needs at most {} segments.",
                job.bound_for_any_groups(cluster)
            ));
        } else if !job.groups_known && !job.batch && job.vertices.len() > 1 {
            assumptions.push("Only the reply of /jobs/:id has the slot sharing groups: taken as one. More would need more slots.".into());
        }
        let notes = [
            (
                self.task_managers.is_none(),
                "The number of TaskManagers was not given: as many as the job's slots need.",
            ),
            (
                job.batch,
                "Batch tasks run in waves: each slot is taken to hold the costliest task. A SQL operator's parallelism is taken as open up to its maximum, any other as fixed.",
            ),
            (
                job.partial,
                "A running batch job's /jobs/:id/plan lacks the vertices still to come; /jobs/:id has them.",
            ),
            (
                !job.batch && !worst.certain,
                "Which slots share a TaskManager changes from run to run: this is the worst case.",
            ),
            (
                !job.batch && !worst.reached,
                "There are too many placements to try all: this is an upper bound.",
            ),
            (
                cluster.rule == SlotRule::ByIndex && !self.has_slots(),
                "The adaptive scheduler would run the job at a lower parallelism instead.",
            ),
            (true, "No other job runs on these TaskManagers."),
        ];
        assumptions.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()));
        NetworkNeed {
            required_segments: worst.segments,
            available_segments: self.available,
            fits,
            exact: worst.certain
                && self.has_slots()
                && !(groups_matter || job.chaining_assumed || job.partial),
            reached: worst.reached,
            full_size_segments: (!unlimited)
                .then(|| job.worst(cluster, Measure::Full).segments)
                .filter(|&full| full < UNLIMITED.into()),
            restore_segments: self.restore(),
            batch: job.batch,
            parallelism: job.parallelism(),
            max_parallelism: self.max_parallelism(fits),
            task_managers: cluster.task_managers,
            required_slots: job.slots(),
            available_slots: self.available_slots(),
            edges,
            assumptions,
        }
    }

    /// Doubles a parallelism that fits until one does not, then halves the gap.
    fn max_parallelism(&self, fits_now: bool) -> Option<u32> {
        let now = self.job.parallelism();
        let (mut fitting, mut failing, mut work) =
            if fits_now { (now, MAX_PARALLELISM + 1, 0) } else { (0, now, 0) };
        while fitting + 1 < failing && work < MAX_SEARCH_SIZE {
            let limit = if failing > MAX_PARALLELISM { MAX_PARALLELISM } else { fitting.midpoint(failing) };
            let parallelism = (fitting * 2).clamp(1, limit);
            let fits = self.job.scaled(parallelism).is_ok_and(|job| {
                work += job.size();
                let scaled = self.of(&job);
                scaled.has_slots() && scaled.required() <= self.available
            });
            *if fits { &mut fitting } else { &mut failing } = parallelism;
        }
        (fitting > 0).then_some(fitting)
    }

    /// The busiest TaskManager's pools: task by task, partitions before gates.
    pub fn pools(&self) -> Result<Vec<PoolSpec>, CheckError> {
        let worst = self.job.worst(&self.cluster, Measure::Required);
        let mut pools: Vec<_> = worst.pools(self.job, &self.cluster).take(MAX_LISTED_POOLS + 1).collect();
        CheckError::limit(pools.len(), MAX_LISTED_POOLS, "pools on one TaskManager")?;
        pools.sort_by_key(|pool| (pool.vertex, pool.subtask, pool.spec.subpartitions == 0));
        let named = pools.into_iter().zip(1..).map(|(pool, number)| {
            let side = if pool.spec.subpartitions > 0 { "out" } else { "in" };
            let task: String = self.job.vertices[pool.vertex].name.chars().take(24).collect();
            PoolSpec { name: format!("{number} {task} #{} {side}", pool.subtask), ..pool.spec }
        });
        Ok(named.collect())
    }
}
