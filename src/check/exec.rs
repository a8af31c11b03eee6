//! `exec`: a program exits with 0.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;

use rustix::io::Errno;
use signal_hook::consts::SIGKILL;

use super::tools::children::Program;
use super::{Context, ProbeResult};
use crate::fs::{Shortage, resources, threads};
use crate::gate::kind::host;
use crate::human;
use crate::model::{Outcome, Verdict};

pub async fn attempt(spec: Arc<host::Exec>, context: Context) -> ProbeResult {
    let program = spec.program.display();
    // Links are not resolved here: in busybox, `true` and `sh` are the same file.
    if context
        .allow
        .as_ref()
        .is_some_and(|allow| !allow.exec.contains(&spec.program))
    {
        return Err(Verdict::unusable(format!(
            "the agent may not run {program}; allow it with --allow-exec (chart value allow.exec)"
        )));
    }
    let mut command = Command::new(&spec.program);
    command.args(&spec.arguments);
    let running = Program::default();
    let run = running.run(command);
    let path = spec.program.clone();
    let kills_before = resources::oom_kills();
    let work = move |_: &_| run().map_err(|error| (error, path.exists()));
    let status = threads::run(format!("{:?}", spec), work).await?;
    let status = status.map_err(|(error, exists)| not_started(&spec, &context, &error, exists))?;
    Ok(match (status.code(), status.signal()) {
        (Some(0), _) => Verdict::pass("exited with 0"),
        (Some(code), _) => Verdict::fail(format!("exited with {code}")),
        // The program shares the agent's memory limit.
        (None, Some(SIGKILL)) if resources::oom_kills() != kills_before => Shortage::Memory.into(),
        (None, signal) => Verdict::fail(format!("ended by signal {}", signal.unwrap_or_default())),
    })
}

/// A program that the image lacks is missing on every node. That is `Unusable`, so that they do not
/// all time out.
fn not_started(
    spec: &host::Exec,
    context: &Context,
    error: &std::io::Error,
    exists: bool,
) -> Verdict {
    let program = spec.program.display();
    let roots = context.allowed_roots();
    let may_be_installed =
        roots.is_none_or(|roots| roots.iter().any(|root| spec.program.starts_with(root)));
    match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => Verdict::unusable(format!(
            "cannot run {program}: permission denied for uid {}; make it executable",
            rustix::process::geteuid().as_raw()
        )),
        Some(Errno::NOENT) if exists => Verdict::unusable(format!(
            "the interpreter or dynamic loader of {program} does not exist here; in a pod, it must be in the image"
        )),
        Some(Errno::NOENT) => Verdict::new(
            if may_be_installed {
                Outcome::Fail
            } else {
                Outcome::Unusable
            },
            format!(
                "{program} does not exist here; in a pod, it must be in the image or a mounted path"
            ),
        ),
        Some(Errno::NOEXEC) => Verdict::unusable(format!(
            "{program} is not a program for this machine; a script needs a `#!` line"
        )),
        Some(Errno::AGAIN) => Shortage::Threads.into(),
        _ => match Shortage::of(error) {
            Some(shortage) => shortage.into(),
            None => Verdict::fail(format!("cannot run {program}: {}", human::cause(error))),
        },
    }
}
