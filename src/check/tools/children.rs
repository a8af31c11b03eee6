//! Runs a program so that nothing of it is left afterwards: no process and no zombie.
//!
//! Each program leads a process group, which is killed when it ends. What has left that group is a
//! stray. It becomes our child once its parent is gone, and is ended then.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpid, kill_process, kill_process_group,
    set_child_subreaper, waitid,
};

use crate::fs::lock;

/// A killed process takes a moment to go, but one that is stuck in a dead mount may never.
const TIME_TO_DIE: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(2);

/// The programs that are being started or are running.
static PROGRAMS: Mutex<Vec<Arc<Mutex<Stage>>>> = Mutex::new(Vec::new());
/// Our own group, and those of any children that we had before the first program.
static UNRELATED_GROUPS: OnceLock<Vec<i32>> = OnceLock::new();

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Starting,
    Running(Pid),
    Over,
}

/// The handle of whoever waits for the program. Dropping it ends the program.
#[derive(Default)]
pub struct Program(Arc<Mutex<Stage>>);

impl Program {
    /// Work for a thread: it blocks until the program has ended.
    pub fn run(&self, mut command: Command) -> impl FnOnce() -> io::Result<ExitStatus> + use<> {
        let stage = self.0.clone();
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        move || {
            UNRELATED_GROUPS.get_or_init(adopt_orphans);
            lock(&PROGRAMS).push(stage.clone());
            let status = supervise(&mut command, &stage);
            lock(&PROGRAMS).retain(|other| !Arc::ptr_eq(other, &stage));
            repeat_until(no_strays_left);
            status
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let mut stage = lock(&self.0);
        match *stage {
            Stage::Running(leader) => kill(leader),
            _ => *stage = Stage::Over,
        }
    }
}

/// Waits briefly for what is left of the programs to go. Call it last, once no check is running.
pub fn await_programs() {
    if UNRELATED_GROUPS.get().is_some() {
        repeat_until(|| lock(&PROGRAMS).is_empty());
        repeat_until(no_strays_left);
    }
}

fn supervise(command: &mut Command, stage: &Mutex<Stage>) -> io::Result<ExitStatus> {
    if *lock(stage) == Stage::Over {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let child = command.spawn()?;
    let leader = Pid::from_child(&child);
    if std::mem::replace(&mut *lock(stage), Stage::Running(leader)) == Stage::Over {
        kill(leader);
    }
    // The leader stays a zombie until its group is killed, so that its id cannot be reused first.
    let unreaped = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| waitid(WaitId::Pid(leader), unreaped))?;
    kill(leader);
    let status = reap(child, stage);
    while retry_on_intr(|| waitid(WaitId::Pgid(Some(leader)), WaitIdOptions::EXITED)).is_ok() {}
    status
}

/// In one step, so that a `Program` never signals an id that is free again.
fn reap(mut exited: Child, stage: &Mutex<Stage>) -> io::Result<ExitStatus> {
    let mut stage = lock(stage);
    *stage = Stage::Over;
    exited.wait()
}

fn kill(leader: Pid) {
    let _ = kill_process_group(leader, Signal::KILL);
    // It may have moved to another group.
    let _ = kill_process(leader, Signal::KILL);
}

/// Makes orphans come to us, as they do to PID 1, and gives the groups that are no program's.
fn adopt_orphans() -> Vec<i32> {
    // A sandbox may refuse, and groups still end.
    let _ = set_child_subreaper(Some(getpid()));
    let everyone = children().into_iter().chain([getpid()]);
    everyone
        .filter_map(membership)
        .map(|member| member.group)
        .collect()
}

fn repeat_until(mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIME_TO_DIE;
    while !done() && Instant::now() < deadline {
        std::thread::sleep(PAUSE);
    }
}

/// Kills every stray and reaps those that are dead. Their own children are the next strays.
fn no_strays_left() -> bool {
    // Held throughout, so that no program starts unnoticed and no other thread reaps a stray.
    let programs = lock(&PROGRAMS);
    let mut spared_groups = UNRELATED_GROUPS.get().cloned().unwrap_or_default();
    let mut spared_session = None;
    for stage in programs.iter() {
        match *lock(stage) {
            Stage::Running(leader) => spared_groups.push(leader.as_raw_pid()),
            // All that is known of its child is the session. It looks for strays itself later.
            Stage::Starting | Stage::Over => {
                spared_session = membership(getpid()).map(|us| us.session)
            }
        }
    }
    let mut strays = children();
    strays.retain(|child| {
        membership(*child).is_some_and(|member| {
            !spared_groups.contains(&member.group) && spared_session != Some(member.session)
        })
    });
    for stray in &strays {
        let _ = kill_process(*stray, Signal::KILL);
        let _ = waitid(
            WaitId::Pid(*stray),
            WaitIdOptions::EXITED | WaitIdOptions::NOHANG,
        );
    }
    strays.is_empty()
}

/// Asks `waitid` about each process, because not every kernel has `/proc/PID/task/TID/children`.
fn children() -> Vec<Pid> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if waitid(WaitId::All, peek).is_err() {
        return Vec::new();
    }
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|pid| waitid(WaitId::Pid(*pid), peek).is_ok())
        .collect()
}

/// A process's group and session. These are not `Pid`s, because each is 0 where its leader is outside our PID namespace.
struct Membership {
    group: i32,
    session: i32,
}

fn membership(process: Pid) -> Option<Membership> {
    let stat = std::fs::read(format!("/proc/{}/stat", process.as_raw_pid())).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name, in parentheses, may hold anything. The state and the parent come next.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(2);
    Some(Membership {
        group: fields.next()?.parse().ok()?,
        session: fields.next()?.parse().ok()?,
    })
}
