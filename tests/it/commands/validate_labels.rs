//! `nodegate validate` on `readyLabel` and `taint: none`.

use super::validate::finds;
use super::*;

fn gate(fields: &str) -> String {
    format!("{{checks: [file: /a], {fields}}}")
}

/// A NodePool with the gate `a` and its startup taint.
fn node_pool(fields: &str, labels: &str, requirements: &str) -> String {
    let (gate, taint) = (gate(fields), startup_taint("a"));
    format!(
        "apiVersion: karpenter.sh/v1
kind: NodePool
spec:
  template:
    metadata:
      labels: {{{labels}}}
      annotations:
        gate.nodegate.dev/a: |
          {gate}
    spec:
      requirements: [{requirements}]
      startupTaints: [{{key: {taint}, effect: NoSchedule}}]
"
    )
}

#[track_caller]
fn assert_is_clean(file: &str) {
    nodegate()
        .args(["validate", "--strict", "-"])
        .run_with_input(file)
        .succeeds();
}

#[test]
fn a_gate_with_no_taint_needs_a_label_and_nothing_that_is_about_holding() {
    for fields in ["taint: none", "taint: none, readyLabel: false"] {
        finds(&gate(fields), "error", "none", "add `readyLabel: true`");
    }
    for (field, value) in [
        ("addTaints", "['a=b:NoSchedule']"),
        ("autoTaint", "true"),
        ("protectFromScaleDown", "true"),
        ("onTimeout", "release"),
    ] {
        let fields = format!("taint: none, readyLabel: v1, timeout: 1h, {field}: {value}");
        finds(&gate(&fields), "error", value, "never holds the node");
    }
    assert_is_clean(&gate(
        "taint: none, readyLabel: 2.10, timeout: 1h, onTimeout: hold",
    ));
}

#[test]
fn a_value_that_no_label_can_have_is_refused() {
    finds(
        &gate("readyLabel: a/b"),
        "error",
        "a/b",
        "not a valid value",
    );
    finds(&gate("readyLabel: ''"), "error", "''", "must not be empty");
}

#[test]
fn it_warns_of_labels_that_karpenter_would_mishandle() {
    let declared = "ready.nodegate.dev/a: 'true'";
    let required = "{key: ready.nodegate.dev/a, operator: In, values: ['true']}";
    assert_is_clean(&node_pool("readyLabel: true", declared, ""));
    assert_is_clean(&node_pool("readyLabel: true", "", required));
    for (fields, labels, at, saying) in [
        ("readyLabel: true", "", "true", "does not declare"),
        ("readyLabel: v2", declared, "v2", "another value"),
        (
            "readyLabel: true, taint: none",
            declared,
            "none",
            "node after node",
        ),
        (
            "readyLabel: true, taint: none",
            "",
            "none",
            "starts no node",
        ),
    ] {
        finds(&node_pool(fields, labels, ""), "warning", at, saying);
    }
}

#[test]
fn it_warns_of_labels_that_cluster_autoscaler_would_mishandle() {
    let beside_autoscaler = |fields: &str| {
        format!(
            "kind: Deployment
spec: {{template: {{spec: {{containers: [{{image: example.org/cluster-autoscaler:v1.34.0}}]}}}}}}
---
kind: Node
metadata:
  annotations:
    gate.nodegate.dev/a: |
      {}
",
            gate(fields)
        )
    };
    assert_is_clean(&beside_autoscaler("readyLabel: true"));
    for (fields, at, saying) in [
        (
            "readyLabel: true, taint: none",
            "none",
            "give the gate a startup taint",
        ),
        (
            "readyLabel: true, timeout: 5m, onTimeout: release",
            "release",
            "without its ready label",
        ),
    ] {
        finds(&beside_autoscaler(fields), "warning", at, saying);
    }
}
