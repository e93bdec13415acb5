//! `segmentry check`.

mod text;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use segmentry::flink::{CheckRequest, MAX_CONFIG_BYTES, MAX_PLAN_BYTES, Version};

use super::input::{overrides, read};

/// Tell whether a Flink job fits a config, and what to change
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if all fits, 1 if Flink would refuse the config or the job may not start, \
    2 for a wrong call or an unreadable file."
)]
pub struct Check {
    /// A config.yaml, flink-conf.yaml, FlinkDeployment, ConfigMap, Compose file or FLINK_PROPERTIES; - for
    /// standard input [default: Flink's stock config]
    config: Option<PathBuf>,
    /// Override a setting
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// 1.20 or 2 [default: what the file implies, or else both]
    #[arg(long, value_name = "VERSION")]
    flink_version: Option<Version>,
    /// The reply of /jobs/:id or /jobs/:id/plan, or an execution plan; - for standard input
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// The number of TaskManagers [default: as many as the job's slots need]
    #[arg(long, value_name = "N")]
    task_managers: Option<u32>,
    /// Try the job with its widest vertices at this parallelism
    #[arg(long, value_name = "N", requires = "plan")]
    parallelism: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn run(self) -> ExitCode {
        self.report().unwrap_or_else(|error| {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        })
    }

    fn report(self) -> anyhow::Result<ExitCode> {
        let overrides = overrides(&self.overrides)?;
        anyhow::ensure!(
            self.config.is_none() || self.config != self.plan,
            "the config and the plan cannot come from one file"
        );
        let plan = self.plan.map(|path| read(&path, MAX_PLAN_BYTES)).transpose()?;
        let request = CheckRequest {
            config: self.config.as_deref().map(|path| read(path, MAX_CONFIG_BYTES)).transpose()?,
            config_name: self.config.map(|path| path.to_string_lossy().into()),
            overrides,
            flink_version: self.flink_version,
            plan: plan.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into()),
            task_managers: self.task_managers,
            parallelism: self.parallelism,
        };
        let report = request.run()?;
        let output = if self.json {
            serde_json::to_string_pretty(&report)? + "\n"
        } else {
            text::Text(&report).to_string()
        };
        match io::stdout().write_all(output.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::from(u8::from(!report.ok))),
        }
    }
}
