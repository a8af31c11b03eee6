//! `exec`: a program exits with 0.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use futures_util::future::BoxFuture;
use rustix::io::Errno;

use super::tools::children::Leash;
use super::{Attempt, Context, Judged, Probe, settle};
use crate::fs::threads;
use crate::gate::kind::host;
use crate::human;
use crate::model::{Outcome, Verdict};

pub struct Exec {
    pub spec: host::Exec,
    pub context: Context,
}

impl Probe for Exec {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async { settle(self.judge().await) })
    }
}

impl Exec {
    async fn judge(&self) -> Judged {
        let program = self.spec.program.display();
        // Links are not resolved here: in busybox, `true` and `sh` are the same file.
        if self
            .context
            .allow
            .as_ref()
            .is_some_and(|allow| !allow.exec.contains(&self.spec.program))
        {
            return Err(Verdict::unusable(format!(
                "the agent may not run {program}; allow it with --allow-exec (chart value allow.exec)"
            )));
        }
        let mut command = Command::new(&self.spec.program);
        command.args(&self.spec.arguments);
        let leash = Leash::default();
        let run = leash.run(command);
        let path = self.spec.program.clone();
        let work = move |_: &_| run().map_err(|error| (error, path.exists()));
        let status = threads::run(format!("{:?}", self.spec), work).await?;
        let status = status.map_err(|(error, exists)| self.not_started(&error, exists))?;
        Ok(match (status.code(), status.signal()) {
            (Some(0), _) => Verdict::pass("exited with 0"),
            (Some(code), _) => Verdict::fail(format!("exited with {code}")),
            (None, signal) => {
                Verdict::fail(format!("ended by signal {}", signal.unwrap_or_default()))
            }
        })
    }

    /// What the image lacks, it lacks on every node. That is `Unusable`, so as not to time them all out.
    fn not_started(&self, error: &std::io::Error, exists: bool) -> Verdict {
        let program = self.spec.program.display();
        let roots = self.context.allowed_roots();
        let may_be_installed =
            roots.is_none_or(|roots| roots.iter().any(|root| self.spec.program.starts_with(root)));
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
            _ => Verdict::fail(format!("cannot run {program}: {}", human::cause(error))),
        }
    }
}
