//! Runs nodegate and its baselines, and measures them.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::common::cores;
use crate::common::usage::Usage;
use crate::data::MANIFEST;

pub fn repo() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The path of a program that `scripts/tools` provides.
pub fn tool(name: &str) -> PathBuf {
    let mut tools = Command::new(repo().join("scripts/tools"));
    let found = tools.arg(name).stderr(Stdio::inherit()).output().unwrap();
    assert!(found.status.success(), "scripts/tools has no {name}");
    String::from_utf8(found.stdout).unwrap().trim_end().into()
}

pub fn sha256sum(dir: &Path) -> Vec<Command> {
    vec![command("sha256sum", ["--quiet", "-c", MANIFEST], dir)]
}

pub fn openssl_on_every_core(names: &[impl AsRef<OsStr>], dir: &Path) -> Vec<Command> {
    on_every_core(tool("openssl"), &["dgst", "-sha256"], names, dir)
}

/// One command for each core, with its share of `names` after `options`.
pub fn on_every_core(
    program: impl AsRef<OsStr>,
    options: &[&str],
    names: &[impl AsRef<OsStr>],
    dir: &Path,
) -> Vec<Command> {
    let with = |share| {
        let mut command = command(&program, options, dir);
        command.args(share);
        command
    };
    names
        .chunks(names.len().div_ceil(cores()))
        .map(with)
        .collect()
}

pub fn command(
    program: impl AsRef<OsStr>,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    dir: &Path,
) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(dir)
        .stdout(Stdio::null());
    command
}

/// Each contestant's shortest time. They take turns, and a contestant's commands run side by side.
pub fn best_of<const N: usize>(
    rounds: usize,
    contestants: [&dyn Fn() -> Vec<Command>; N],
) -> [Duration; N] {
    let mut best = [Duration::MAX; N];
    for _ in 0..rounds {
        for (contestant, best) in contestants.iter().zip(&mut best) {
            let mut commands = contestant();
            let began = Instant::now();
            let children: Vec<_> = commands
                .iter_mut()
                .map(|command| command.spawn().unwrap())
                .collect();
            for mut child in children {
                assert!(child.wait().unwrap().success(), "{commands:?} failed");
            }
            *best = began.elapsed().min(*best);
        }
    }
    best
}

pub struct Nodegate(pub PathBuf);

impl Nodegate {
    pub fn check(&self, dir: &Path, fields: &str) -> Vec<Command> {
        let mut check = command(&self.0, ["check", "-"], dir);
        check.stdin(gate(dir, fields, ""));
        vec![check]
    }

    /// A second check never passes, so that the process is still there to be measured.
    pub fn wait(&self, dir: &Path, fields: &str) -> Waiting {
        let never = "{file: /dev/null/never, interval: 1h}";
        let mut wait = command(&self.0, ["wait", "-"], dir);
        let mut child = wait
            .stdin(gate(dir, fields, never))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = RefCell::new(BufReader::new(child.stdout.take().unwrap()).lines());
        Waiting { child, lines }
    }
}

/// The timeout ends a run that has gone wrong.
fn gate(dir: &Path, fields: &str, other_check: &str) -> PipeReader {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let dataset = format!("{{name: data, dataset: {{path: {dir:?}, {fields}}}}}");
    write!(
        writer,
        "{{timeout: 10m, checks: [{dataset}, {other_check}]}}"
    )
    .unwrap();
    reader
}

pub struct Waiting {
    child: Child,
    lines: RefCell<Lines<BufReader<ChildStdout>>>,
}

impl Waiting {
    /// Returns when the dataset has this verdict.
    pub fn until(&self, verdict: &str) -> Instant {
        let is_it = |line: &String| line.starts_with(verdict) && line.contains(" data: ");
        self.lines
            .borrow_mut()
            .by_ref()
            .map(Result::unwrap)
            .find(is_it)
            .expect("nodegate ended");
        Instant::now()
    }

    pub fn usage(&self) -> Usage {
        Usage {
            pid: self.child.id(),
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let _ = self.child.kill().and(self.child.wait());
    }
}
