//! `segmentry check`.

use std::process::ExitCode;

/// Tell whether a Flink job fits a config, and what to change
#[derive(clap::Args)]
pub struct Check {}

impl Check {
    pub fn run(self) -> ExitCode {
        ExitCode::from(2)
    }
}
