//! `nodegate check` as a command. Each kind of check has tests of its own.

use super::*;

fn check(words: &[&str], gates: &str) -> Output {
    nodegate()
        .args(["check", "-"])
        .args(words)
        .run_with_input(gates)
}

const TWO_GATES: &str = "
gates:
  there: {checks: [file: /]}
  missing: {checks: [file: /, file: /nonexistent]}
";

#[test]
fn a_lone_gate_is_shown_without_a_name() {
    let output = check(&[], "checks: [file: /]").succeeds();
    let lines: Vec<&str> = output.stdout.lines().collect();
    assert_eq!(lines[0], "1 of 1 check passes");
    assert!(lines[1].starts_with("  Pass      file /: "), "{lines:?}");
    check(&[], "checks: [label: ready]")
        .exits(2)
        .says("error: the gate has the check `label ready`, which needs a Node; pass --node-name");
}

#[test]
fn one_failing_check_exits_1_and_every_verdict_is_shown() {
    check(&[], TWO_GATES)
        .exits(1)
        .says("there: 1 of 1 check passes")
        .says("missing: 1 of 2 checks pass")
        .says("Fail      file /nonexistent");
}

#[test]
fn gate_picks_one_and_an_unknown_name_lists_the_others() {
    let output = check(&["--gate", "there"], TWO_GATES).succeeds();
    assert!(!output.stdout.contains("missing"));
    check(&["--gate", "other"], TWO_GATES)
        .exits(2)
        .says("no gate other, only: there, missing");
}

#[test]
fn json_has_each_gate_and_each_verdict() {
    let report = check(&["-o", "json"], TWO_GATES).exits(1).json();
    assert_eq!(report["ready"], false);
    let gate = &report["gates"][1];
    assert_eq!(gate["name"], "missing");
    assert_eq!(gate["checks"][0]["verdict"], "Pass");
    assert_eq!(gate["checks"][1]["verdict"], "Fail");
    assert_eq!(gate["checks"][1]["name"], "file /nonexistent");
    assert_ne!(text(&gate["checks"][1]["message"]), "");
}

#[test]
fn one_pass_is_enough_whatever_the_success_threshold() {
    check(
        &[],
        "checks: [{file: /, successThreshold: 99, interval: 1h}]",
    )
    .succeeds();
}

#[test]
fn what_cannot_be_used_exits_2_and_prints_nothing_on_standard_output() {
    for (gates, saying) in [
        ("", "the gate is empty"),
        ("gates: {}", "it has no gates"),
        (
            "checks: [fiel: /]",
            "line 1, column 10: unknown field `fiel`",
        ),
        ("checks: [", "not valid YAML or JSON"),
    ] {
        let output = check(&["-o", "json"], gates).exits(2).says(saying);
        assert_eq!(output.stdout, "");
    }
    let missing = nodegate().args(["check", "/nonexistent"]).run();
    missing.exits(2).says("/nonexistent: cannot be read");
}

#[test]
fn selectors_and_cluster_checks_read_the_named_node() {
    let node = Node::builder().label("pool", "gpu").create();
    let gates = "
gates:
  gpu: {nodeSelector: {pool: gpu}, checks: [label: ready]}
  cpu: {nodeSelector: {pool: cpu}, checks: [file: /nonexistent]}
";
    let check = |more: &[&str]| {
        admin(&["check", "-", "-o", "json", "--node-name", &node.name])
            .args(more)
            .run_with_input(gates)
    };
    let report = check(&[]).exits(1).json();
    assert_eq!(items(&report["gates"]).len(), 1);
    assert_eq!(report["gates"][0]["name"], "gpu");
    assert_eq!(report["gates"][0]["node"], node.name);

    node.label("ready", "yes");
    assert_eq!(check(&[]).succeeds().json()["ready"], true);
    check(&["--gate", "cpu"])
        .exits(2)
        .says("no gate's nodeSelector matches");
}

#[test]
fn a_node_or_a_cluster_that_is_not_there_exits_2() {
    let gate = label_gate().to_string();
    admin(&["check", "-", "--node-name", "no-such-node"])
        .run_with_input(&gate)
        .exits(2)
        .says("no Node no-such-node");
    check(&["--node-name", "n1"], &gate)
        .exits(2)
        .says("no cluster is configured");
}
