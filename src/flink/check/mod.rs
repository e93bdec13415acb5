//! Will it fit? One answer for the command line, the REST API and the page.

mod fix;
mod network;
mod request;

use serde::Serialize;
use utoipa::ToSchema;

use self::{fix::Funding, network::Deployment};
pub use self::{
    fix::{Change, Fix},
    network::{EdgeNeed, NetworkNeed},
    request::CheckRequest,
};
use super::{
    CheckError, Config, ConfigFile, Explained, Job, Lines, MAX_PARALLELISM, MemoryModel, Notice, Refusal,
    SlotSplit, Version,
};
use crate::network::sizing::PoolSpec;

/// The result of a check.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = CheckReport)]
pub struct Report {
    /// Flink accepts the config and the job starts, in every answer.
    pub ok: bool,
    /// What the config was read as. Absent if it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// The answer of the version that was asked for or implied.
    #[serde(flatten)]
    pub answer: Answer,
    /// Flink 1.20's answer, if no version was asked for and it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_version: Option<Answer>,
    /// Overrides that make it all fit: the lines of the first of `fixes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub fix: Option<Lines>,
    /// The fix with its price and, if that shrinks something, one that grows the process instead.
    pub fixes: Vec<Fix>,
}

/// What one version of Flink does.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = CheckAnswer)]
pub struct Answer {
    /// That version.
    pub flink_version: Version,
    /// The answer in a sentence.
    pub verdict: String,
    /// The TaskManager that it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryModel>,
    /// Instead of `memory`: why it starts none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// Where each figure of `memory` comes from.
    pub figures: Vec<Explained>,
    /// One slot's managed memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<SlotSplit>,
    /// What has no effect.
    pub notices: Vec<Notice>,
    /// With a plan: what the job needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<NetworkNeed>,
}

impl CheckRequest {
    /// Runs the check. That Flink refuses the config is an answer, not an error.
    pub fn run(&self) -> Result<Report, CheckError> {
        let config = match self.load() {
            Err(CheckError::Refused(refusal)) => {
                self.job(&Config::default())?;
                let answer =
                    Answer { flink_version: self.flink_version.unwrap_or_default(), ..Answer::default() }
                        .refused(*refusal);
                return Ok(Report {
                    ok: false,
                    config: None,
                    answer,
                    other_version: None,
                    fix: None,
                    fixes: Vec::new(),
                });
            }
            config => config?,
        };
        let job = match self.job(&config) {
            Err(error @ (CheckError::Invalid(_) | CheckError::TooLarge(_))) => return Err(error),
            job => job,
        };
        let answer = self.answer(&config, &job)?;
        let mut configs = vec![config];
        let mut other_version = None;
        if let Some(v1) = configs[0].as_v1_too().filter(|_| self.flink_version.is_none()) {
            if v1.reads_more_than_v2() {
                other_version =
                    Some(self.answer(&v1, &job)?).filter(|other| other.outcome() != answer.outcome());
            }
            configs.extend(other_version.is_some().then_some(v1));
        }
        let ok = answer.is_ok() && other_version.as_ref().is_none_or(Answer::is_ok);
        let mut fixes: Vec<Fix> = Vec::new();
        if let (false, Ok(job)) = (ok, &job) {
            let find = |configs, funding| Fix::find(configs, job.as_ref(), self.task_managers, funding);
            let all = find(&configs[..], Funding::Within);
            fixes.extend(
                all.or_else(|| find(&configs[..1], Funding::Within)).filter(|fix| !fix.lines.is_empty()),
            );
            if fixes.iter().flat_map(|fix| &fix.changes).any(|change| change.after < change.before) {
                fixes.extend(
                    find(&configs[..], Funding::Growth).filter(|other| other.lines != fixes[0].lines),
                );
            }
        }
        let fix = fixes.first().map(|fix| fix.lines.clone());
        Ok(Report { ok, config: Some(configs[0].source().into()), answer, other_version, fix, fixes })
    }

    /// The pools of the busiest TaskManager in the worst placement, in the order in which Flink deploys them.
    pub fn busiest_task_manager(&self) -> Result<Vec<PoolSpec>, CheckError> {
        let config = self.load()?;
        let job =
            self.job(&config)?.ok_or_else(|| CheckError::Invalid("there is no plan to deploy".into()))?;
        Deployment::new(&job, &config, &config.memory_model()?, self.task_managers)?.pools()
    }

    fn load(&self) -> Result<Config, CheckError> {
        let name = self.config_name.as_deref().unwrap_or_default();
        Config::load(
            self.config.as_deref().map(|bytes| ConfigFile { name, bytes }),
            &self.overrides,
            self.flink_version,
        )
    }

    fn job(&self, config: &Config) -> Result<Option<Job>, CheckError> {
        if self.task_managers == Some(0) {
            return Err(CheckError::Invalid("the number of TaskManagers must be at least 1".into()));
        }
        if self.parallelism.is_some_and(|parallelism| !(1..=MAX_PARALLELISM).contains(&parallelism)) {
            return Err(CheckError::Invalid(format!("the parallelism must be from 1 to {MAX_PARALLELISM}")));
        }
        let Some(plan) = &self.plan else { return Ok(None) };
        let job = Job::read(plan, config)?;
        self.parallelism.map_or(Ok(job.clone()), |parallelism| job.scaled(parallelism)).map(Some)
    }

    fn answer(&self, config: &Config, job: &Result<Option<Job>, CheckError>) -> Result<Answer, CheckError> {
        let mut answer =
            Answer { flink_version: config.version(), notices: config.notices(), ..Answer::default() };
        let mut fill = || {
            let derived = config.derive()?;
            let job = job.as_ref().map_err(Clone::clone)?.as_ref();
            let deployment = job
                .map(|job| Deployment::new(job, config, &derived.model, self.task_managers))
                .transpose()?;
            answer.network = deployment.map(|deployment| deployment.need());
            answer.notices.extend(derived.notices);
            answer.slot = Some(SlotSplit::new(config, &derived.model, &mut answer.notices));
            (answer.memory, answer.figures) = (Some(derived.model), derived.figures);
            Ok(())
        };
        let filled = fill();
        answer.notices.sort_by_key(|notice| notice.line.unwrap_or(u32::MAX));
        match filled {
            Ok(()) => Ok(Answer { verdict: verdict(answer.network.as_ref()), ..answer }),
            Err(CheckError::Refused(refusal)) => Ok(answer.refused(*refusal)),
            Err(error) => Err(error),
        }
    }
}

impl Answer {
    /// Flink accepts the config, and the job starts.
    pub fn is_ok(&self) -> bool {
        self.error.is_none() && self.network.as_ref().is_none_or(|network| network.fits)
    }

    fn refused(self, refusal: Refusal) -> Self {
        Self { verdict: format!("Flink refuses this config: {refusal}."), error: Some(refusal), ..self }
    }

    fn outcome(&self) -> impl PartialEq {
        (
            self.memory,
            self.error.as_ref().map(|error| error.code),
            self.network.as_ref().map(|network| network.required_segments),
        )
    }
}

fn verdict(network: Option<&NetworkNeed>) -> String {
    let Some(need) = network else { return "Flink accepts this config.".into() };
    let NetworkNeed {
        required_segments: required,
        available_segments: available,
        required_slots,
        available_slots,
        ..
    } = *need;
    let needs = format!(
        "the busiest TaskManager needs {}{required} network segments and has {available}",
        if need.exact { "" } else { "up to " }
    );
    if !need.batch && u64::from(required_slots) > available_slots {
        format!("The job does not fit: it needs {required_slots} slots and there are {available_slots}.")
    } else if !need.fits {
        format!(
            "The job {} not fit: {needs}, {} too few.",
            if need.exact { "does" } else { "may" },
            required - available
        )
    } else if let Some(restore) = need.restore_segments.filter(|&restore| restore > available) {
        format!("The job starts: {needs}. But restoring an unaligned checkpoint may need {restore}.")
    } else {
        format!("The job fits: {needs}.")
    }
}
