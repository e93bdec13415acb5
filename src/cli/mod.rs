//! Arguments and printing.

mod check;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
}

pub fn run() -> ExitCode {
    match Cli::parse().command {
        Command::Check(check) => check.run(),
    }
}
