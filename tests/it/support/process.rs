//! Running programs: the built binary, the tools, and children that cannot outlive the tests.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::eventually_some;

/// Leads the process group of every [`Process`], and kills it when the test process is gone.
static REAPER: LazyLock<Child> = LazyLock::new(|| {
    Command::new("sh")
        .args(["-c", "trap '' HUP; read -r _; kill -KILL 0"])
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .expect("start sh")
});

pub fn repo_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// A command for a program that `scripts/tools` provides. It cannot see the user's kubeconfig.
pub fn tool(name: &str) -> Command {
    static PATHS: LazyLock<Mutex<HashMap<String, String>>> = LazyLock::new(Mutex::default);
    let mut paths = PATHS.lock().unwrap_or_else(PoisonError::into_inner);
    let path = paths.entry(name.to_owned()).or_insert_with(|| {
        // No deadline: this may be a download.
        let found = Command::new(repo_path("scripts/tools"))
            .arg(name)
            .output()
            .expect("run scripts/tools");
        assert!(
            found.status.success(),
            "{}",
            String::from_utf8_lossy(&found.stderr)
        );
        String::from_utf8_lossy(&found.stdout).trim_end().to_owned()
    });
    let mut command = Command::new(path);
    command
        .env("KUBECONFIG", "/dev/null")
        .env("no_proxy", "*")
        .env("NO_PROXY", "*");
    command
}

/// A command for the built binary, with a clean environment and no kubeconfig to find.
///
/// `NODEGATE_BIN` names another build by its absolute path, such as the static one.
pub fn nodegate() -> Command {
    let binary = std::env::var_os("NODEGATE_BIN");
    let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_nodegate").into()));
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", "/nonexistent");
    command
}

/// The variables that `command` sets, for another command to take over.
pub fn environment_of(command: &Command) -> impl Iterator<Item = (&OsStr, &OsStr)> {
    command
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)))
}

/// Ways to run a [`Command`] with its output captured.
pub trait Run {
    /// Starts it in the background, with `input` as its standard input.
    fn start_with_input(&mut self, input: &str) -> Process;

    fn start(&mut self) -> Process {
        self.start_with_input("")
    }

    /// Runs it to its end.
    #[track_caller]
    fn run_with_input(&mut self, input: &str) -> Output {
        self.start_with_input(input).wait()
    }

    #[track_caller]
    fn run(&mut self) -> Output {
        self.run_with_input("")
    }
}

impl Run for Command {
    fn start_with_input(&mut self, input: &str) -> Process {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let command = words
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        let child = self
            .stdin(stdin)
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .process_group(REAPER.id().try_into().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("start {command}: {error}"));
        Process {
            command,
            child: Mutex::new(child),
            stdout,
            stderr,
        }
    }
}

/// A running program. Dropping it kills it, and prints its output if the test is failing.
pub struct Process {
    command: String,
    child: Mutex<Child>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// Standard output, then standard error, so far.
    pub fn logs(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// Waits for a line of output that contains `text`, and returns it.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually_some(&format!("{text:?} in the output"), || {
            let (running, logs) = (self.is_running(), self.logs());
            let line = logs
                .split_inclusive('\n')
                .find(|line| line.contains(text) && line.ends_with('\n'));
            assert!(
                running || line.is_some(),
                "it exited without printing {text:?}"
            );
            line.map(|line| line.trim_end().to_owned())
        })
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Does nothing once the program has exited.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// Sends SIGKILL, and returns once the program is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Waits for the program to exit.
    #[track_caller]
    pub fn wait(&self) -> Output {
        let status = eventually_some(&format!("`{}` to exit", self.command), || {
            self.exit_status()
        });
        Output {
            command: self.command.clone(),
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("---- output of {}\n{}", self.command, self.logs());
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "exit code of {}\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts that standard output or standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = format!("{}{}", self.stdout, self.stderr);
        assert!(
            said.contains(text),
            "no {text:?} in the output of {}\n{said}",
            self.command
        );
        self
    }

    /// Standard output, which must be one JSON value and nothing else.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!(
                "{error} in the output of {}\n{}{}",
                self.command, self.stdout, self.stderr
            ),
        }
    }
}
