//! `process`: one of this name is running on the node.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Context, ProbeResult};
use crate::gate::kind::host;
use crate::model::Verdict;

/// The kernel cuts a process's name to this.
const NAME_BYTES: usize = 15;

/// Programs that run the script named in their arguments, without their versions.
const INTERPRETERS: [&str; 15] = [
    "sh", "ash", "bash", "dash", "ksh", "zsh", "python", "pypy", "perl", "ruby", "node", "nodejs",
    "php", "lua", "tclsh",
];

pub fn attempt(spec: &host::Process, _: &Context) -> ProbeResult {
    let name = spec.name.as_str();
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
        let may_be_it = process.name().as_bytes() == cut || is_interpreter(process.name());
        likely.extend(may_be_it.then(|| process.pid()));
    }
    // Reading a command line can hang with its process, so only those that may match are read.
    let running = exact || {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&likely),
            false,
            names_only.with_cmd(UpdateKind::Always),
        );
        // Through `#!/usr/bin/env`, a script's process has the name of its interpreter.
        let commands = likely
            .iter()
            .filter_map(|pid| Some(system.process(*pid)?.cmd()));
        commands
            .flat_map(|command| command.first().into_iter().chain(script(command)))
            .any(|word| Path::new(word).file_name().is_some_and(|file| file == name))
    };
    Ok(if running {
        Verdict::pass("running")
    } else {
        Verdict::fail("not running")
    })
}

fn is_interpreter(program: &OsStr) -> bool {
    let program = program.to_string_lossy();
    INTERPRETERS.contains(&program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// The script in an interpreter's command line: its first argument that is no option.
fn script(command: &[OsString]) -> Option<&OsString> {
    let mut arguments = command.iter().skip(1);
    loop {
        let argument = arguments.next()?;
        match argument.as_bytes() {
            [b'-', b'-', ..] => {}
            // Code or a module follows, not a file.
            [b'-', .., b'c' | b'm'] => return None,
            // These take a value: `python -W ignore`, `bash -eo pipefail`.
            b"-W" | b"-X" | [b'-', .., b'o'] => _ = arguments.next(),
            [b'-', ..] => {}
            _ => return Some(argument),
        }
    }
}

/// This goes by what PID 1 is. Being in a PID namespace proves nothing: a node may be a container too.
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
