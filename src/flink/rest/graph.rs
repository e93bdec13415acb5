//! A job's plan joined with its placement, which together give every task's pools.

use std::{collections::HashMap, sync::Arc};

use indexmap::IndexSet;
use serde_json::value::{RawValue, to_raw_value};

use super::{
    outline::{Nodes, Outline},
    vertex::{Subtask, Vertex},
};
use crate::{
    flink::{self, CheckError, Config, MAX_PARALLELISM, TaskPools},
    network::sizing::Exchange,
};

/// The subpartitions that a batch producer writes while its consumer's parallelism is open, by Flink's default.
const OPEN_SUBPARTITIONS: u32 = 128;

pub struct Graph {
    pub(super) plan: flink::Job,
    /// In the order of the plan's.
    pub(super) vertices: Vec<Vertex>,
    pub(super) pending_operators: u32,
    /// The whole job, for the sizing check.
    pub(super) outline: Arc<RawValue>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum GraphError {
    Json(#[from] serde_json::Error),
    Plan(#[from] CheckError),
}

/// A subtask that has a place, and its pools there.
pub(super) struct Task {
    pub task_manager: Arc<str>,
    /// Its vertex's place in the graph.
    pub vertex: usize,
    pub subtask: u32,
    pub pools: TaskPools,
    /// The pools depend on a task that is not scheduled yet.
    pub is_guess: bool,
}

impl Graph {
    /// Reads the reply of `/jobs/:id`.
    pub fn read(body: &[u8], config: &Config) -> Result<Self, GraphError> {
        let mut outline: Outline = serde_json::from_slice(body)?;
        let whole = to_raw_value(&outline)?.into();
        // Only the plan's own vertices have tasks. A job that is still initializing has none.
        let operators = outline.stream_graph.take();
        let mut plan = match outline.vertices[..] {
            [] => flink::Job::default(),
            _ => flink::Job::read(&serde_json::to_string(&outline)?, config)?,
        };

        let mut infos: HashMap<_, _> =
            outline.vertices.into_iter().map(|info| (info.id.clone(), info)).collect();
        let mut vertices = Vec::new();
        for planned in &mut plan.vertices {
            let unlisted = || CheckError::Invalid("the job's plan has a vertex that its details lack".into());
            let mut info = infos.remove(&*planned.id).ok_or_else(unlisted)?;
            match info.parallelism {
                // The details are the first to tell of a rescaled vertex.
                1..=MAX_PARALLELISM => planned.parallelism = info.parallelism,
                _ if planned.open_up_to.is_some() => info.parallelism = 0,
                _ => info.parallelism = planned.parallelism,
            }
            vertices.push(Vertex::new(info));
        }
        for edge in &plan.edges {
            vertices[edge.consumer].inputs.push(edge.producer);
            vertices[edge.producer].has_outputs = true;
        }
        for (producer, subpartitions) in
            operators.iter().flat_map(|operators| pending_edges(operators, &plan))
        {
            vertices[producer].pending_outputs.push(subpartitions);
            vertices[producer].has_outputs = true;
        }
        Ok(Self { plan, vertices, pending_operators: outline.pending_operators, outline: whole })
    }

    /// What the time and memory for this job grow with.
    pub fn subtasks_and_pools(&self) -> usize {
        let pending = |vertex: &Vertex| vertex.pending_outputs.len() * vertex.info.parallelism as usize;
        self.plan.size() + self.vertices.iter().map(pending).sum::<usize>()
    }

    pub fn outline_bytes(&self) -> usize {
        self.outline.get().len()
    }

    /// The subtasks that are `wanted` and have a place.
    pub(super) fn tasks(&self, config: &Config, wanted: fn(&Subtask) -> bool) -> Vec<Task> {
        let settings = config.buffer_settings().unwrap_or_default();
        let mut hosts = IndexSet::new();
        let mut number =
            |subtask: &Subtask| subtask.task_manager.clone().map(|id| hosts.insert_full(id).0 as u32);
        let placement: Vec<Vec<_>> =
            self.vertices.iter().map(|vertex| vertex.subtasks.iter().map(&mut number).collect()).collect();
        let is_scheduled: Vec<_> = self.vertices.iter().map(Vertex::is_scheduled).collect();

        let mut tasks = Vec::new();
        for (index, all_pools) in self.plan.task_pools(&settings, &placement).into_iter().enumerate() {
            let Vertex { inputs, pending_outputs, subtasks, .. } = &self.vertices[index];
            let is_guess =
                !(pending_outputs.is_empty() && inputs.iter().all(|&producer| is_scheduled[producer]));
            for ((number, subtask), mut pools) in (0..).zip(subtasks).zip(all_pools) {
                let Some(task_manager) = subtask.task_manager.clone().filter(|_| wanted(subtask)) else {
                    continue;
                };
                pools.partitions.extend(
                    pending_outputs.iter().map(|&readers| settings.partition(Exchange::Blocking, readers)),
                );
                tasks.push(Task { task_manager, vertex: index, subtask: number, pools, is_guess });
            }
        }
        tasks
    }
}

impl Task {
    /// The minimum and maximum of each of its result partitions' pools.
    pub fn outputs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.pools.partitions.iter().map(|pool| (pool.min, pool.max))
    }

    /// The same for its input gates.
    pub fn inputs(&self) -> impl Iterator<Item = (u32, u32)> {
        self.pools.gates.iter().map(|pool| (pool.min, pool.max))
    }
}

/// The edges to operators that are in no vertex yet: the producer's place, and its subpartitions. Flink makes
/// their result partitions before it has planned their consumers.
fn pending_edges(operators: &Nodes, plan: &flink::Job) -> Vec<(usize, u32)> {
    let places: HashMap<_, _> =
        plan.vertices.iter().enumerate().map(|(place, vertex)| (&vertex.id, place)).collect();
    let scheduled = operators
        .nodes
        .iter()
        .filter_map(|node| Some((&node.id, *places.get(node.job_vertex_id.as_ref()?)?)));
    let scheduled: HashMap<_, _> = scheduled.collect();
    let mut edges = Vec::new();
    for consumer in operators.nodes.iter().filter(|node| !scheduled.contains_key(&node.id)) {
        let subpartitions = u32::try_from(consumer.parallelism).unwrap_or(OPEN_SUBPARTITIONS);
        edges.extend(
            consumer.inputs.iter().filter_map(|input| Some((*scheduled.get(&input.id)?, subpartitions))),
        );
    }
    edges
}
