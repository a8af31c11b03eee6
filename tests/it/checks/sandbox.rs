//! Namespaces that stand in for a pod's. They need no root, only user namespaces.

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
        Self::after("true", &[])
    }

    /// With a FUSE filesystem at `directory` whose server never answers.
    pub fn with_hung(directory: &Path) -> Self {
        let mount = r#"exec 3<>/dev/fuse &&
            mount --internal-only -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung "$1""#;
        Self::after(mount, &[directory])
    }

    fn after(script: &str, arguments: &[&Path]) -> Self {
        let keeper = Command::new("unshare")
            .args(["--map-root-user", "--mount", "sh", "-c"])
            .arg(format!("{script} && echo ready && exec sleep infinity"))
            .arg("sh")
            .args(arguments)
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
        Command::new("nsenter")
            .args(&self.launcher()[1..])
            .args(["sh", "-ec", &format!("cd \"$0\"; {script}")])
            .arg(directory)
            .run()
            .succeeds();
    }
}
