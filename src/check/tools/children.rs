//! Runs a program so that nothing of it is left afterwards: no process and no zombie.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpgid, getpgrp, getpid, kill_process,
    kill_process_group, set_child_subreaper, waitid, waitpid,
};

use super::lock;

/// Programs that are being started or are running. Any other child of ours is a stray.
static RUNNING: Mutex<Vec<Arc<Mutex<Stage>>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Starting,
    Running(Pid),
    Over,
}

/// The handle of whoever waits for the program. Dropping it ends the program's process group.
#[derive(Default)]
pub struct Leash(Arc<Mutex<Stage>>);

impl Leash {
    /// Work for a thread: it blocks until the program has ended.
    pub fn run(&self, mut command: Command) -> impl FnOnce() -> io::Result<ExitStatus> + use<> {
        let stage = self.0.clone();
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        move || {
            // Orphans then come to us, as they do to PID 1. A sandbox may refuse, and groups still end.
            let _ = set_child_subreaper(Some(getpid()));
            lock(&RUNNING).push(stage.clone());
            let status = supervise(&mut command, &stage);
            lock(&RUNNING).retain(|other| !Arc::ptr_eq(other, &stage));
            end_strays();
            status
        }
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        let mut stage = lock(&self.0);
        match *stage {
            Stage::Running(group) => drop(kill_process_group(group, Signal::KILL)),
            _ => *stage = Stage::Over,
        }
    }
}

fn supervise(command: &mut Command, stage: &Mutex<Stage>) -> io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    let group = Pid::from_child(&child);
    let wanted = std::mem::replace(&mut *lock(stage), Stage::Running(group)) == Stage::Starting;
    // The leader stays a zombie until its group is killed, so that its id cannot be reused first.
    let exited = || {
        waitid(
            WaitId::Pid(group),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        )
    };
    if wanted {
        rustix::io::retry_on_intr(exited)?;
    }
    let _ = kill_process_group(group, Signal::KILL);
    *lock(stage) = Stage::Over;
    let status = child.wait();
    while rustix::io::retry_on_intr(|| waitid(WaitId::Pgid(Some(group)), WaitIdOptions::EXITED))
        .is_ok()
    {}
    status
}

/// Ends what left its group, and then the orphans that this makes.
fn end_strays() {
    loop {
        let strays = kill_strays();
        if strays.is_empty() {
            return;
        }
        for stray in strays {
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(stray), WaitOptions::empty()));
        }
    }
}

fn kill_strays() -> Vec<Pid> {
    let running = lock(&RUNNING);
    let mut spared = vec![getpgrp()];
    for stage in running.iter() {
        match *lock(stage) {
            Stage::Running(group) => spared.push(group),
            // Its child cannot be told from a stray. It looks for strays itself when it is done.
            Stage::Starting | Stage::Over => return Vec::new(),
        }
    }
    let threads = std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten();
    let lists: Vec<String> = threads
        .filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let children = lists
        .iter()
        .flat_map(|list| list.split_whitespace())
        .filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
    children
        .filter(|child| getpgid(Some(*child)).is_ok_and(|group| !spared.contains(&group)))
        .filter(|stray| kill_process(*stray, Signal::KILL).is_ok())
        .collect()
}
