//! `memory`, `process` and `anyOf`.

use std::os::unix::fs::symlink;

use super::sandbox::{AS_PID_1, nodegate_under};
use super::*;

#[test]
fn memory_is_held_to_what_the_kernel_reports() {
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let kibibytes: u64 = meminfo.split_whitespace().nth(1).unwrap().parse().unwrap();
    let total = kibibytes * 1024;
    expect(&[
        (
            json!({"memory": {"minTotal": total, "minAvailable": "1Mi"}}),
            "Pass",
            "",
        ),
        (
            json!({"memory": {"minTotal": total + 1}}),
            "Fail",
            "in all, less than",
        ),
        (
            json!({"memory": {"minAvailable": total}}),
            "Fail",
            "available, less than",
        ),
    ]);
}

/// A shell that goes by `name`, and runs `script`.
fn shell_named(dir: &Path, name: &str, script: &str) -> Process {
    symlink("/bin/sh", dir.join(name)).unwrap();
    let shell = Command::new(dir.join(name)).args(["-c", script]).start();
    shell.await_log("up");
    shell
}

/// Waits with no child that would outlive it.
const IDLE: &str = "echo up; kill -STOP $$";

#[test]
fn a_process_is_found_by_its_whole_name_while_it_lives() {
    let dir = scratch();
    let short = format!("ng{}", std::process::id());
    let long = format!("{short}-with-a-long-name");
    let running = [&short, &long].map(|name| shell_named(dir.path(), name, IDLE));
    let named = |name: &str| json!({"process": name});
    expect(&[
        (named(&short), "Pass", "running"),
        (json!({"process": {"name": long}}), "Pass", "running"),
        (named(&short[1..]), "Fail", "not running"),
        (named(&long[..18]), "Fail", "not running"),
        (named(&format!("{long}r")), "Fail", "not running"),
    ]);

    for process in &running {
        process.signal(Signal::KILL);
        eventually("a zombie", || is_zombie(process));
    }
    expect(&[(named(&short), "Fail", ""), (named(&long), "Fail", "")]);
}

#[test]
fn a_script_is_found_behind_its_interpreter_but_not_among_arguments() {
    let dir = scratch();
    let names = ["env", "options", "argument", "code"]
        .map(|name| format!("{name}-{}.sh", std::process::id()));
    let [by_env, with_options, argument, in_code] =
        names.each_ref().map(|name| dir.path().join(name));
    write(&with_options, IDLE);
    // Written by another process, so that no fork of this one can have it open when it is run.
    let install = r#"printf '#!/usr/bin/env sh\n%s\n' "$1" >"$0"; chmod +x "$0""#;
    Command::new("sh")
        .args(["-c", install])
        .arg(&by_env)
        .arg(IDLE)
        .run()
        .succeeds();
    let running = [
        Command::new(by_env).arg(argument).start(),
        Command::new("bash")
            .args(["-eo", "pipefail"])
            .arg(with_options)
            .start(),
        Command::new("sh")
            .arg("-c")
            .arg(format!("{IDLE}; {}", in_code.display()))
            .start(),
    ];
    running
        .iter()
        .for_each(|script| drop(script.await_log("up")));
    let named = |index: usize| json!({"process": names[index]});
    expect(&[
        (named(0), "Pass", "running"),
        (named(1), "Pass", "running"),
        (named(2), "Fail", "not running"),
        (named(3), "Fail", "not running"),
    ]);
}

#[test]
fn a_process_check_that_sees_only_its_pod_names_host_pid() {
    let unusable = [(json!({"process": "nodegate"}), "Unusable", "hostPID")];
    expect_with(&mut nodegate_under(&AS_PID_1), &unusable);

    let under_a_shell = [&AS_PID_1[..], &["sh", "-c", "\"$@\"; exit", "sh"]].concat();
    let mut in_a_pod = nodegate_under(&under_a_shell);
    expect_with(
        in_a_pod.env("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        &unusable,
    );
}

#[test]
fn any_of_passes_with_one_member_whatever_the_others_do() {
    let dir = scratch();
    let (there, missing) = (
        json!({"file": dir.path()}),
        json!({"file": dir.path().join("no")}),
    );
    let (silent, busy) = (
        HttpServer::answering(Answer::Hang),
        HttpServer::answering(503),
    );
    let (hung, busy) = (
        json!({"http": silent.url("/")}),
        json!({"http": busy.url("/")}),
    );
    let unusable = json!({"exec": [dir.path()]});
    expect(&[
        (json!({"anyOf": [missing, there]}), "Pass", "exists"),
        (
            json!({"anyOf": [hung, there], "attemptTimeout": "1h"}),
            "Pass",
            "",
        ),
        (
            json!({"anyOf": [unusable, {"anyOf": [missing, there]}]}),
            "Pass",
            "",
        ),
        (
            json!({"anyOf": [missing, busy]}),
            "Fail",
            "does not exist; http ",
        ),
        (
            json!({"anyOf": [missing, hung], "attemptTimeout": "100ms"}),
            "Fail",
            "no answer",
        ),
        (
            json!({"anyOf": [missing, unusable]}),
            "Unusable",
            "make it executable",
        ),
    ]);
}
