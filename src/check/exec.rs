//! `exec`: a program exits with 0.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use futures_util::future::BoxFuture;

use super::tools::{blocking, children::Leash};
use super::{Attempt, Context, Judged, Probe, settle};
use crate::gate::kind::host;
use crate::model::{Outcome, Verdict, human};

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
    /// An installer may put a program in a host path. One that the image lacks is lacking on every
    /// node, and must not time them all out.
    fn may_yet_come(&self) -> bool {
        let roots = self.context.allowed_roots();
        roots.is_none_or(|roots| roots.iter().any(|root| self.spec.program.starts_with(root)))
    }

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
        Ok(
            match blocking::run(format!("{:?}", self.spec), |_| Ok(run())).await? {
                Ok(status) => match (status.code(), status.signal()) {
                    (Some(0), _) => Verdict::pass("exited with 0"),
                    (Some(code), _) => Verdict::fail(format!("exited with {code}")),
                    (None, signal) => {
                        Verdict::fail(format!("ended by signal {}", signal.unwrap_or_default()))
                    }
                },
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    let uid = rustix::process::geteuid().as_raw();
                    Verdict::unusable(format!(
                        "cannot run {program}: permission denied for uid {uid}; make it executable"
                    ))
                }
                Err(error) if error.kind() == ErrorKind::NotFound => Verdict::new(
                    if self.may_yet_come() {
                        Outcome::Fail
                    } else {
                        Outcome::Unusable
                    },
                    format!(
                        "{program} or its interpreter does not exist here; in a pod, it must be in the image or a mounted path"
                    ),
                ),
                Err(error) => {
                    Verdict::fail(format!("cannot run {program}: {}", human::cause(&error)))
                }
            },
        )
    }
}
