//! `scripts/tools`, on a machine that has none of the programs, with a loopback server for a mirror.

use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::*;

const PROGRAM: &str = "#!/bin/sh\necho the program\n";

/// A home directory, and a PATH with the basic utilities alone.
struct BareMachine(TempDir);

impl BareMachine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(machine.path("bin")).unwrap();
        for name in "awk bash chmod curl find flock gzip mkdir mv rm sha256sum tar uname".split(' ')
        {
            std::os::unix::fs::symlink(tool(name).get_program(), machine.path("bin").join(name))
                .unwrap();
        }
        machine
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn tools(&self, mirror: &HttpServer, program: &str) -> Command {
        let mut command = Command::new(repo_path("scripts/tools"));
        command
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", self.path("bin"));
        command
            .env("NODEGATE_TOOLS_MIRROR", mirror.url("/"))
            .arg(program);
        command
    }
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Serves `content` as any binary, with the checksum of `PROGRAM` beside it.
fn mirror_of_binaries(content: &'static str) -> HttpServer {
    HttpServer::with(move |request| match request.path.ends_with(".sha256") {
        true => Answer::new(200, digest(PROGRAM)),
        false => Answer::new(200, content),
    })
}

#[track_caller]
fn assert_installed(output: Output) {
    let path = output.succeeds().stdout;
    let script = format!("test -x {0} && . {0}", path.trim_end());
    Command::new("sh")
        .args(["-c", &script])
        .run()
        .succeeds()
        .says("the program");
}

#[test]
fn runs_at_the_same_time_download_a_release_once() {
    let (machine, mirror) = (BareMachine::new(), mirror_of_binaries(PROGRAM));
    for run in [(); 3].map(|()| machine.tools(&mirror, "kubectl").start()) {
        assert_installed(run.wait());
    }
    assert_eq!(mirror.hits(), 2, "the binary and its checksum");
}

#[test]
fn a_release_with_the_wrong_checksum_is_not_installed() {
    let (machine, mirror) = (BareMachine::new(), mirror_of_binaries("something else"));
    for _ in 0..2 {
        let output = machine
            .tools(&mirror, "kubectl")
            .run()
            .exits(1)
            .says("was not installed");
        assert_eq!(output.stdout, "");
    }
    mirror.answer(404);
    machine
        .tools(&mirror, "kubectl")
        .run()
        .exits(1)
        .says("could not download");
}

#[test]
fn an_archive_is_checked_against_its_own_line_of_a_list_and_unpacked() {
    let machine = BareMachine::new();
    std::fs::create_dir(machine.path("release")).unwrap();
    std::fs::write(machine.path("release/etcd"), PROGRAM).unwrap();
    Command::new("tar")
        .current_dir(&machine.0)
        .args(["-czf", "release.tar.gz", "release"])
        .run()
        .succeeds();
    let archive = std::fs::read(machine.path("release.tar.gz")).unwrap();

    let list = std::sync::Mutex::new(format!("{}  another.tar.gz\n", digest("another")));
    let mirror = HttpServer::with(move |request| {
        let mut list = list.lock().unwrap();
        match request.path.rsplit('/').next().unwrap() {
            "SHA256SUMS" => Answer::new(200, list.clone()),
            name => {
                *list += &format!("{}  {name}\n", digest(&archive));
                Answer::new(200, archive.clone())
            }
        }
    });
    assert_installed(machine.tools(&mirror, "etcd").run());
}

#[test]
fn kubebuilder_assets_come_first_and_nothing_is_downloaded_for_them() {
    let (machine, mirror) = (BareMachine::new(), HttpServer::answering(404));
    std::fs::create_dir(machine.path("assets")).unwrap();
    for dir in ["assets", "bin"] {
        std::os::unix::fs::symlink("/bin/sh", machine.path(dir).join("etcd")).unwrap();
    }
    let found = machine
        .tools(&mirror, "etcd")
        .env("KUBEBUILDER_ASSETS", machine.path("assets"))
        .run()
        .succeeds();
    assert_eq!(
        Path::new(found.stdout.trim_end()),
        machine.path("assets/etcd")
    );
    assert_eq!(mirror.hits(), 0);
}

#[test]
fn a_program_with_no_official_binary_comes_with_advice() {
    let (machine, mirror) = (BareMachine::new(), HttpServer::answering(404));
    machine
        .tools(&mirror, "aria2c")
        .run()
        .exits(1)
        .says("apt-get install aria2");
}
