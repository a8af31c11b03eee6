//! `exec`, and what a program may leave behind.

use super::sandbox::AS_PID_1;
use super::*;

fn shell(script: &str) -> Value {
    json!({"exec": ["/bin/sh", "-c", script]})
}

/// A script that starts three sleepers and then does `last`: a child, an orphan, and an orphan in
/// a session of its own. Each adds its PID to `pids`.
fn litter(pids: &Path, last: &str) -> Value {
    let script = format!(
        r#"sleeper='echo $$ >>"$0"; echo; exec sleep 600'
        {{ sh -c "$sleeper" "$0" & (sh -c "$sleeper" "$0" &); (setsid sh -c "$sleeper" "$0" &)
          }} | head -n 3
        {last}"#
    );
    json!({"exec": ["/bin/sh", "-c", script, pids]})
}

fn lines_in(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Zombies included.
fn survivors(pids: &Path) -> Vec<String> {
    let mut pids = lines_in(pids);
    pids.retain(|pid| Path::new("/proc").join(pid).exists());
    pids
}

/// Zombies included.
fn children_of(parent: u32) -> Vec<u32> {
    let child = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        status
            .contains(&format!("\nPPid:\t{parent}\n"))
            .then_some(pid)
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(child)
        .collect()
}

#[test]
fn only_exit_code_0_passes_and_no_shell_reads_the_arguments() {
    let dir = scratch();
    write(dir.path().join("plain"), "");
    let literal = [
        "/bin/sh",
        "-c",
        r#"[ "$0" = '* $HOME; x' ] && [ $# = 1 ]"#,
        "* $HOME; x",
        "",
    ];
    let hung = json!({"exec": ["/bin/sleep", "600"], "attemptTimeout": "100ms"});
    expect(&[
        (
            json!({"exec": {"command": literal}}),
            "Pass",
            "exited with 0",
        ),
        (shell("cat"), "Pass", ""),
        (shell("exit 3"), "Fail", "exited with 3"),
        (shell("kill -TERM $$"), "Fail", "signal 15"),
        (hung, "Fail", "no answer within 100ms"),
        (
            json!({"exec": [dir.path().join("missing")]}),
            "Fail",
            "must be in the image",
        ),
        (
            json!({"exec": [dir.path().join("plain")]}),
            "Unusable",
            "make it executable",
        ),
    ]);
}

#[test]
fn output_is_neither_kept_nor_shown() {
    let discarded = shell("[ /proc/$$/fd/1 -ef /dev/null ] && [ /proc/$$/fd/2 -ef /dev/null ]");
    let mut endless = shell("yes \"sec\"ret >&2 & yes \"sec\"ret");
    endless["attemptTimeout"] = "300ms".into();
    let output = expect(&[
        (discarded, "Pass", ""),
        (shell("head -c 1G /dev/zero"), "Pass", ""),
        (endless, "Fail", "no answer"),
    ]);
    assert!(!(output.stdout + &output.stderr).contains("secret"));
}

#[test]
fn nothing_that_a_program_started_outlives_it() {
    let dir = scratch();
    let pids = dir.path().join("pids");
    let node = held_by([litter(&pids, "exit 0")]);
    let agent = Agent::on(&node).arg("--allow-exec=/bin/sh").start();
    node.await_reason("gate", "Released");
    assert!(lines_in(&pids).len() >= 3);
    eventually_eq("the survivors", || survivors(&pids), [""; 0]);
    assert!(agent.is_running());
}

#[test]
fn a_signal_to_check_or_wait_ends_the_program_and_all_that_it_started() {
    for (command, signal) in [("check", Signal::INT), ("wait", Signal::TERM)] {
        let dir = scratch();
        let pids = dir.path().join("pids");
        let gate = gate_of([litter(&pids, "echo $$ >>\"$0\"; exec sleep 600")]);
        let running = nodegate()
            .args([command, "-"])
            .start_with_input(&gate.to_string());
        eventually("the sleepers", || lines_in(&pids).len() == 4);
        running.signal(signal);
        running.wait().exits(2);
        eventually_eq("the survivors", || survivors(&pids), [""; 0]);
    }
}

#[test]
fn as_pid_1_the_agent_is_left_with_no_child_and_no_zombie() {
    let dir = scratch();
    let [exited, cut_off] = ["exited", "cut-off"].map(|name| dir.path().join(name));
    let mut checks = [litter(&exited, "exit 1"), litter(&cut_off, "sleep 600")];
    checks[0]["interval"] = "50ms".into();
    merge(
        &mut checks[1],
        json!({"interval": "50ms", "attemptTimeout": "500ms"}),
    );
    let node = held_by(checks);
    let agent = Agent::on(&node).arg("--allow-exec=/bin/sh");
    let launcher = agent.launcher(AS_PID_1).start();
    eventually("several rounds of both", || {
        lines_in(&exited).len() >= 9 && lines_in(&cut_off).len() >= 9
    });
    let agent = children_of(launcher.pid())[0];

    node.set_gate("gate", gate_of([json!({"memory": {"minTotal": 1}})]));
    node.await_reason("gate", "Released");
    eventually_eq("its children", || children_of(agent), [0; 0]);
    assert!(launcher.is_running());
}

#[test]
fn a_program_that_the_image_lacks_is_unusable_and_one_that_may_be_installed_is_awaited() {
    let host = scratch();
    let (lacking, coming) = (Path::new("/not/in/the/image"), host.path().join("tool"));
    let script = host.path().join("script");
    // By another process, as a child forked here meanwhile would keep it open for writing.
    Command::new("sh")
        .args(["-c", r#"echo '#!/not/in/the/image' >"$0" && chmod +x "$0""#])
        .arg(&script)
        .run()
        .succeeds();
    let cases = [
        (json!({"exec": [script]}), "Unusable", "interpreter"),
        (json!({"exec": [lacking]}), "Unusable", "in the image"),
        (json!({"exec": [coming]}), "Fail", "does not exist"),
    ];
    let node = held_by(cases.iter().map(|(check, ..)| check.clone()));
    let agent = Agent::on(&node).allow_path(host.path()).listen();
    let agent = agent
        .arg("--allow-exec")
        .arg(lacking)
        .arg("--allow-exec")
        .arg(&coming)
        .arg("--allow-exec")
        .arg(&script);
    await_verdicts(&agent.start(), &cases);
}
