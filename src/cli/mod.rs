//! The command line: one file per command.

mod agent;
mod check;
mod input;
mod output;
mod progress;
mod validate;
mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::cluster::Access;
use crate::gate::names;
use crate::gate::sources::DEFAULT_ANNOTATION_PREFIX;

/// Keeps a new Kubernetes node tainted until its readiness checks pass.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
#[command(after_help = "Exit codes: 0 yes, 1 no, 2 could not tell.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Agent(agent::Arguments),
    Check(check::Arguments),
    Wait(wait::Arguments),
    Validate(validate::Arguments),
}

/// What a command found out: yes or no. It is the exit code, 0 or 1.
type Answer = Result<bool, CannotTell>;

/// Why a command has no answer: the cause and the fix. It exits with 2.
#[derive(Debug)]
struct CannotTell(String);

impl<E: std::error::Error> From<E> for CannotTell {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterArguments {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArguments {
    fn access(&self) -> Access {
        Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }
}

#[derive(Args)]
struct PrefixArgument {
    /// Annotations under this prefix are gates; empty means that none are
    #[arg(long, value_name = "PREFIX", default_value = DEFAULT_ANNOTATION_PREFIX, value_parser = prefix)]
    annotation_prefix: String,
}

fn prefix(text: &str) -> Result<String, String> {
    match text.trim_end_matches('/') {
        "" => Ok(String::new()),
        "nodegate.dev" => {
            Err("the agent keeps its own state under that prefix; choose another".into())
        }
        prefix => names::object(prefix),
    }
}

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(CannotTell(why)) => {
            output::error(&why);
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> Answer {
    // One thread is plenty, and keeps the agent small. Every check may have a call that hangs.
    let hung_calls = 2 * crate::gate::limits::GATES_PER_NODE * crate::gate::limits::CHECKS_PER_GATE;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(hung_calls)
        .build()?;
    let answer = runtime.block_on(async {
        match command {
            Command::Agent(arguments) => agent::run(arguments).await,
            Command::Check(arguments) => check::run(arguments).await,
            Command::Wait(arguments) => wait::run(arguments).await,
            Command::Validate(arguments) => validate::run(&arguments),
        }
    });
    // Does not wait for a thread that hangs in a dead mount.
    runtime.shutdown_background();
    crate::check::await_programs();
    answer
}
