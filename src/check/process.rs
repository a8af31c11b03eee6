//! `process`: one of this name is running on the node.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use futures_util::future::BoxFuture;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Attempt, Judged, Probe, on_thread};
use crate::model::Verdict;

/// The kernel cuts a process's name to this.
const NAME_BYTES: usize = 15;

pub struct Process {
    pub name: String,
}

impl Probe for Process {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        let name = self.name.clone();
        Box::pin(on_thread(format!("process {name}"), move || judge(&name)))
    }
}

fn judge(name: &str) -> Judged {
    let names_only = ProcessRefreshKind::nothing().without_tasks();
    let mut system =
        System::new().map_err(|error| Verdict::unusable(format!("cannot read /proc: {error}")))?;
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, names_only);
    if sees_only_its_pod(&system) {
        return Err(Verdict::unusable(
            "only this pod's processes can be seen; set hostPID (chart value hostPID)",
        ));
    }

    let cut = &name.as_bytes()[..name.len().min(NAME_BYTES)];
    let alive = system.processes().values().filter(|process| {
        !matches!(
            process.status(),
            ProcessStatus::Zombie | ProcessStatus::Dead
        )
    });
    let (mut exact, mut likely) = (false, Vec::new());
    for process in alive {
        exact |= process.name() == name;
        likely.extend((process.name().as_bytes() == cut).then(|| process.pid()));
    }
    // Reading a command line can hang with its process, so only those that may be ours are read.
    let running = exact || {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&likely),
            false,
            names_only.with_cmd(UpdateKind::Always),
        );
        // A script's name comes second, after its interpreter's.
        let mut words = likely
            .iter()
            .filter_map(|pid| system.process(*pid))
            .flat_map(|process| process.cmd().iter().take(2));
        words.any(|word| {
            Path::new(word)
                .file_name()
                .is_some_and(|program| program == name)
        })
    };
    Ok(if running {
        Verdict::pass("running")
    } else {
        Verdict::fail("not running")
    })
}

/// Judged by who PID 1 is. The namespace's own number would not do: a node may be a container too.
fn sees_only_its_pod(system: &System) -> bool {
    let first_is_pause = system
        .process(Pid::from(1))
        .is_some_and(|first| first.name() == "pause");
    let mounts_of = |process| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    // An image may start us through a shell or a small init.
    let first_is_in_our_container = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
        && mounts_of("1").is_some_and(|first| Some(first) == mounts_of("self"));
    std::process::id() == 1 || first_is_pause || first_is_in_our_container
}
