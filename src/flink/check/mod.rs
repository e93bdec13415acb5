//! Will it fit? One answer for the command line, the REST API and the page.

mod fix;
mod network;
mod report;
mod request;

use self::{fix::Goal, network::Deployment, report::verdict};
pub use self::{
    fix::{Change, Fix},
    network::{EdgeNeed, NetworkNeed},
    report::{Answer, Report},
    request::CheckRequest,
};
use super::{CheckError, Config, ConfigFile, Job, Lines, MAX_PARALLELISM, Notice, SlotSplit, Version};
use crate::network::sizing::PoolSpec;

/// The job if there is a plan, unless Flink refuses an option that reading it needs.
type ReadJob = Result<Option<Job>, CheckError>;

impl CheckRequest {
    /// Runs the check. That Flink refuses the config is an answer, not an error.
    pub fn run(&self) -> Result<Report, CheckError> {
        let mut report = match self.configs() {
            Err(CheckError::Refused(refusal)) => {
                self.job(&Config::default())?;
                let answer =
                    Answer { flink_version: self.flink_version.unwrap_or_default(), ..Answer::default() };
                Report { answer: answer.refused(*refusal), ..Report::default() }
            }
            configs => self.report(&configs?)?,
        };
        report.answer.notices.extend(self.other_reading(&report.answer));
        Ok(report)
    }

    /// The pools of the busiest TaskManager in the worst placement, in the order in which Flink deploys them.
    pub fn busiest_task_manager(&self) -> Result<Vec<PoolSpec>, CheckError> {
        let config = self.load(self.flink_version)?;
        let job =
            self.job(&config)?.ok_or_else(|| CheckError::Invalid("there is no plan to deploy".into()))?;
        Deployment::new(&job, &config, &config.memory_model()?, self.task_managers)?.pools()
    }

    fn file(&self) -> Option<ConfigFile<'_>> {
        Some(ConfigFile {
            name: self.config_name.as_deref().unwrap_or_default(),
            bytes: self.config.as_deref()?,
        })
    }

    fn load(&self, version: Option<Version>) -> Result<Config, CheckError> {
        Config::load(self.file(), &self.overrides, version)
    }

    /// The config as its version sees it, then as 1.20 does if the version is open and that may matter.
    fn configs(&self) -> Result<Vec<Config>, CheckError> {
        let config = self.load(self.flink_version)?;
        let is_open = self.flink_version.is_none() && !config.implies_version();
        let v1 = is_open.then(|| self.load(Some(Version::V1))).transpose()?;
        Ok([config].into_iter().chain(v1.filter(Config::reads_more_than_v2)).collect())
    }

    fn report(&self, configs: &[Config]) -> Result<Report, CheckError> {
        let job = match self.job(&configs[0]) {
            Err(error @ (CheckError::Invalid(_) | CheckError::TooLarge(_))) => return Err(error),
            job => job,
        };
        let answer = self.answer(&configs[0], &job)?;
        let other_version = configs.get(1).map(|v1| self.answer(v1, &job)).transpose()?;
        let other_version = other_version.filter(|other| other.outcome() != answer.outcome());
        let ok = answer.is_ok() && other_version.as_ref().is_none_or(Answer::is_ok);
        let fixes = if ok { Vec::new() } else { self.fixes(configs, job) };
        let fix = fixes.first().map(|fix| fix.lines.clone());
        Ok(Report { ok, config: Some(configs[0].source().into()), answer, other_version, fix, fixes })
    }

    fn fixes(&self, configs: &[Config], mut job: ReadJob) -> Vec<Fix> {
        let mut lines = Lines::new();
        loop {
            match job {
                Ok(job) => {
                    return Goal { configs, job: job.as_ref(), task_managers: self.task_managers }
                        .fixes(&lines);
                }
                // A repair is a valid value, so no option is refused twice.
                Err(CheckError::Refused(refusal)) if !refusal.repair.is_empty() => {
                    lines.extend(refusal.repair)
                }
                Err(_) => return Vec::new(),
            }
            job = self.job(&configs[0].with(&lines));
        }
    }

    /// Says so if the file may be in another format than its name tells, and the answer depends on that.
    fn other_reading(&self, answer: &Answer) -> Option<Notice> {
        let file = self.file()?;
        let name = file.might_be(answer.error.is_some())?;
        let model = |file| Config::load(Some(file), &self.overrides, None).ok()?.memory_model().ok();
        let outcome = match (model(file), model(ConfigFile { name, ..file })) {
            (ours, other) if ours == other => return None,
            (None, _) => "Flink would accept it",
            (_, None) => "Flink would refuse it",
            _ => "it would give other sizes",
        };
        Some(Notice::remark(format!(
            "The file was read as a config.yaml. As {name} {outcome}: to read it so, give it that name, or choose that format on the page."
        )))
    }

    fn job(&self, config: &Config) -> ReadJob {
        if self.task_managers == Some(0) {
            return Err(CheckError::Invalid("the number of TaskManagers must be at least 1".into()));
        }
        if self.parallelism.is_some_and(|parallelism| !(1..=MAX_PARALLELISM).contains(&parallelism)) {
            return Err(CheckError::Invalid(format!("the parallelism must be from 1 to {MAX_PARALLELISM}")));
        }
        let Some(plan) = &self.plan else { return Ok(None) };
        let job = Job::read(plan, config)?;
        Ok(Some(match self.parallelism {
            Some(parallelism) => job.scaled(parallelism)?,
            None => job,
        }))
    }

    fn answer(&self, config: &Config, job: &ReadJob) -> Result<Answer, CheckError> {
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
