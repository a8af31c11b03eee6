//! `mount`, and checks beside a mount that hangs.

use super::sandbox::Mounts;
use super::*;

#[test]
fn only_a_whole_filesystem_is_a_mounted_disk() {
    let (dir, mounts) = (scratch(), Mounts::new());
    mounts.run(
        dir.path(),
        "mkdir disk 'a disk' plain host-path whole part stacked; touch file; ln -s disk link
        mount -t tmpfs -o size=8m none disk; mkdir disk/inside; head -c 6M /dev/zero >disk/filler
        mount -t tmpfs none 'a disk'
        mount --bind plain host-path; mount --bind disk whole; mount --bind disk/inside part
        mount -t tmpfs none stacked; mount --bind plain stacked",
    );
    let at = |name| json!({"mount": dir.path().join(name)});
    let disk = |mut fields: Value| {
        fields["path"] = json!(dir.path().join("disk"));
        json!({"mount": fields})
    };
    expect_with(
        &mut mounts.nodegate(),
        &[
            (at("disk"), "Pass", "tmpfs of 8.0 MiB"),
            (at("disk/"), "Pass", ""),
            (at("a disk"), "Pass", ""),
            (at("link"), "Pass", ""),
            (at("whole"), "Pass", ""),
            (at("plain"), "Fail", "nothing is mounted"),
            (at("disk/inside"), "Fail", "nothing is mounted"),
            (at("host-path"), "Fail", "a directory of another filesystem"),
            (at("part"), "Fail", "a directory of another filesystem"),
            (at("stacked"), "Fail", "a directory of another filesystem"),
            (at("file"), "Fail", "not a directory"),
            (at("missing"), "Fail", "does not exist"),
            (
                disk(json!({"fsType": "tmpfs", "minSize": "8Mi", "minFree": "1Mi"})),
                "Pass",
                "",
            ),
            (
                disk(json!({"fsType": "xfs"})),
                "Fail",
                "tmpfs is mounted there, not xfs",
            ),
            (
                disk(json!({"minSize": "9Mi"})),
                "Fail",
                "8.0 MiB in all, less than 9.0 MiB",
            ),
            (
                disk(json!({"minFree": "3Mi"})),
                "Fail",
                "2.0 MiB free, less than 3.0 MiB",
            ),
        ],
    );
}

#[test]
fn a_disk_that_is_mounted_later_releases_the_node() {
    let (dir, mounts) = (scratch(), Mounts::new());
    mounts.run(dir.path(), "mkdir data");
    let node = held_by([json!({"mount": dir.path().join("data")})]);
    let agent = Agent::on(&node).allow_path(dir.path());
    let _agent = agent.launcher(mounts.launcher()).start();
    node.await_message("gate", "Waiting", "nothing is mounted there");
    mounts.run(dir.path(), "mount -t tmpfs none data");
    node.await_reason("gate", "Released");
}

#[test]
fn a_hung_mount_costs_a_thread_for_each_check_on_it_and_delays_nothing_else() {
    let dir = scratch();
    let at = |name| dir.path().join(name);
    let mounts = Mounts::new();
    mounts.run(
        dir.path(),
        "mkdir hung disk; mount -t tmpfs none disk; ln -s disk link",
    );

    let stuck = [
        json!({"file": at("hung/marker")}),
        json!({"mount": at("hung")}),
    ];
    let stuck = stuck.map(|mut check| {
        merge(
            &mut check,
            json!({"interval": "50ms", "attemptTimeout": "50ms"}),
        );
        (check, "Fail", "no answer within 50ms")
    });
    let server = HttpServer::answering(503);
    let healthy = gate_of([
        json!({"mount": {"path": at("link"), "minFree": 1}}),
        json!({"file": at("link/marker")}),
        json!({"memory": {"minTotal": 1}}),
        json!({"http": server.url("/"), "interval": "100ms"}),
    ]);
    let node = Node::builder()
        .taint(&startup_taint("dead"))
        .taint(&startup_taint("healthy"))
        .create();
    let agent = Agent::on(&node)
        .allow_path(at("hung"))
        .allow_path(at("link"));
    let agent = agent.launcher(mounts.launcher()).listen().start();
    agent.await_log("listening");
    let hung = mounts.hang(&at("hung"), agent.pid());
    node.set_gate("dead", gate_for(&stuck));
    node.set_gate("healthy", healthy);
    await_verdicts(&agent, &stuck);

    // By then each stuck check has been attempted about as often.
    let hits = server.hits();
    eventually("30 more attempts", || server.hits() >= hits + 30);
    assert!(process_figure(agent.pid(), "Threads") < 15);

    server.answer(200);
    mounts.run(dir.path(), "touch disk/marker");
    node.await_reason("healthy", "Released");
    assert!(node.get().has_taint(&startup_taint("dead")));
    agent.signal(Signal::TERM);
    eventually("the agent to exit", || is_zombie(&agent));
    drop(hung);
    agent.wait().succeeds();
}
