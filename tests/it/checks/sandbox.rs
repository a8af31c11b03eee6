//! Namespaces that stand in for a pod's. They need no root, only user namespaces.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// A launcher that makes its program PID 1 of a new namespace, which ends with the launcher.
pub const AS_PID_1: [&str; 6] = [
    "unshare",
    "--map-root-user",
    "--pid",
    "--fork",
    "--mount-proc",
    "--kill-child",
];

/// The built binary, started by a program that ends by executing its arguments.
pub fn nodegate_under(launcher: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(launcher[0].as_ref());
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .args(launcher[1..].iter().map(AsRef::as_ref))
        .arg(nodegate().get_program());
    command
}

/// A mount namespace in which the test may mount what it likes.
pub struct Mounts {
    keeper: Process,
}

impl Mounts {
    pub fn new() -> Self {
        let keeper = Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c"])
            .arg("echo ready; exec sleep infinity")
            .start();
        keeper.await_log("ready");
        Self { keeper }
    }

    pub fn launcher(&self) -> Vec<String> {
        let target = format!("--target={}", self.keeper.pid());
        let words = [
            "nsenter",
            &target,
            "--user",
            "--mount",
            "--preserve-credentials",
        ];
        words.map(str::to_owned).to_vec()
    }

    pub fn nodegate(&self) -> Command {
        nodegate_under(&self.launcher())
    }

    /// Runs a shell script inside, in `directory`.
    #[track_caller]
    pub fn run(&self, directory: &Path, script: &str) {
        self.shell(directory, script).run().succeeds();
    }

    /// Mounts a filesystem at `directory` whose calls do not return to the process `victim`, for
    /// as long as the result lives.
    pub fn hang(&self, directory: &Path, victim: u32) -> Process {
        let fuse = File::options().read(true).write(true).open("/dev/fuse");
        if fuse.is_ok() {
            let never_served = r#"exec 3<>/dev/fuse
                mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$0"
                echo mounted; exec sleep infinity"#;
            let server = self.shell(directory, never_served).start();
            server.await_log("mounted");
            return server;
        }
        // Where FUSE is closed to this user, strace holds up the same calls on an ordinary mount.
        let held_up = r#"mount -t tmpfs none "$0"
            exec "$1" -f -p "$2" -o /dev/null -P "$0" --inject=%file,%%stat,%%statfs:delay_enter=600s"#;
        let mut shell = self.shell(directory, held_up);
        shell
            .arg(tool("strace").get_program())
            .arg(victim.to_string());
        let tracer = shell.start();
        tracer.await_log("attached");
        tracer
    }

    fn shell(&self, directory: &Path, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args(&self.launcher()[1..])
            .args(["sh", "-ec", &format!("cd \"$0\"; {script}")])
            .arg(directory);
        command
    }
}
