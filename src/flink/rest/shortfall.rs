//! How far a refused job really was from fitting. Flink's message tells only of the last pool that it tried.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    attribution::Deployment,
    case::Case,
    observation::Observation,
    reply::{Exception, Exceptions},
    vertex::Vertex,
};
use crate::flink::{Config, Lines};

/// The end of the year 9999. A browser cannot show just any number as a time.
const MAX_TIME_MS: u64 = 253_402_300_799_999;

/// Flink's "Insufficient number of network buffers".
#[derive(Clone, PartialEq)]
pub struct Refused {
    asked: u32,
    available: u32,
    total: u32,
    pub(super) task_manager: Option<Arc<str>>,
    pub(super) time_ms: u64,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ClusterShortfall)]
pub struct Shortfall {
    /// When it was refused, in milliseconds since 1970, by the JobManager's clock.
    time_ms: u64,
    /// The one that refused it.
    task_manager: Option<Arc<str>>,
    /// Flink's "required N".
    asked_segments: u32,
    /// Flink's "but only N available".
    available_segments: u32,
    /// What that TaskManager has.
    total_segments: u32,
    /// What it would have needed, for this job and the others.
    required_segments: u64,
    /// The others' part of that.
    other_jobs_segments: u64,
    /// What it lacked.
    pub short_segments: u64,
    basis: Basis,
    /// What each TaskManager needs for the worst placement, which changes from run to run.
    fix_segments: u64,
    /// Config keys and the values that give it that many. Null if none were found.
    #[schema(value_type = Option<HashMap<String, String>>)]
    fix: Option<Lines>,
}

/// What `required_segments` is worked out from.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ClusterShortfallBasis)]
enum Basis {
    /// The plan, and where the tasks were.
    Placement,
    /// The plan alone, since Flink no longer says where the tasks were. It is an upper bound.
    WorstCase,
    /// Flink's message, since by the plan it fits. It is a lower bound.
    Message,
}

impl Refused {
    /// Reads `/jobs/:id/exceptions`, and looks at the newest failure.
    pub fn find(body: &[u8]) -> serde_json::Result<Option<Self>> {
        let Exceptions { exception_history } = serde_json::from_slice(body)?;
        let Some(newest) = exception_history.entries.first() else { return Ok(None) };
        // When the job as a whole fails, only the failure of the task names a TaskManager.
        let refusals = [newest].into_iter().chain(&newest.concurrent_exceptions).filter_map(Self::read);
        Ok(refusals.min_by_key(|refused| refused.task_manager.is_none()))
    }

    fn read(exception: &Exception) -> Option<Self> {
        let (_, message) =
            exception.stacktrace.as_ref()?.split_once("Insufficient number of network buffers")?;
        let number_after = |words| message.split_once(words)?.1.split([' ', ',']).next()?.parse().ok();
        Some(Self {
            asked: number_after("required ")?,
            available: number_after("but only ")?,
            total: number_after("currently set to ")?,
            task_manager: Some(exception.task_manager_id.clone()).filter(|id| !id.is_empty()),
            time_ms: exception.timestamp.min(MAX_TIME_MS),
        })
    }
}

impl Observation {
    /// `None` unless the job at `index` was refused.
    pub(super) fn shortfall_of(
        &self,
        index: usize,
        config: &Config,
        deployment: &Deployment,
    ) -> Option<Shortfall> {
        let job = &self.jobs[index];
        let refused = job.refused.as_ref()?;
        let case = Case::of(self, job);
        let others_on = |host: &Arc<str>| -> u64 {
            let tasks = deployment.get(host).into_iter().flatten();
            let was_there =
                |other: usize| other != index && self.jobs[other].summary.start_time <= refused.time_ms;
            tasks.filter(|it| was_there(it.job)).map(|it| it.task.pools.required()).sum()
        };
        let most_others = deployment.keys().map(others_on).max().unwrap_or(0);
        let other_jobs_segments = refused.task_manager.as_ref().map_or(most_others, others_on);

        // A restart forgets the placement, and the tasks of a batch job do not all run at once.
        let is_placed = |vertex: &Vertex| vertex.is_placed() && vertex.is_scheduled();
        let graph = job
            .graph
            .as_ref()
            .filter(|graph| job.has_failed() && !graph.plan.batch && graph.vertices.iter().all(is_placed));
        let placed = graph.and_then(|graph| {
            let mut required = HashMap::<_, u64>::new();
            for task in graph.tasks(config, |_| true) {
                *required.entry(task.task_manager).or_default() += task.pools.required();
            }
            refused.task_manager.as_ref().map_or(required.values().max(), |host| required.get(host)).copied()
        });
        let worst = case.as_ref().and_then(Case::worst_required);

        let at_least = u64::from(refused.total) + u64::from(refused.asked.saturating_sub(refused.available));
        let by_plan = placed.map(|own| (own, Basis::Placement)).or(worst.map(|own| (own, Basis::WorstCase)));
        let (required_segments, basis) = by_plan
            .map(|(own, basis)| (own + other_jobs_segments, basis))
            .filter(|&(required, _)| required >= at_least)
            .unwrap_or((at_least, Basis::Message));
        let fix_segments = required_segments.max(worst.unwrap_or(0) + most_others);
        Some(Shortfall {
            time_ms: refused.time_ms,
            task_manager: refused.task_manager.clone(),
            asked_segments: refused.asked,
            available_segments: refused.available,
            total_segments: refused.total,
            required_segments,
            other_jobs_segments,
            short_segments: required_segments - u64::from(refused.total),
            basis,
            fix_segments,
            fix: self.config_for(job).fix_for_segments(fix_segments).map(|fix| fix.lines),
        })
    }
}
