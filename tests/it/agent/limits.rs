//! Each limit on gates: at it a gate works, and just past it the refusal has the number.

use super::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Passes on a Node with no labels.
const PASSING: &str = "checks: [label: '!absent']\n";

/// An agent that dies if it asks for more than 64 MiB.
fn capped(node: &Node) -> AgentBuilder {
    Agent::on(node).launcher(["sh", "-c", r#"ulimit -d 65536 && exec "$@""#, "sh"])
}

/// `text` and a comment, together so many bytes long.
fn padded(text: &str, bytes: usize) -> String {
    format!("{text}#{}", "-".repeat(bytes - text.len() - 1))
}

#[track_caller]
fn assert_gate_limit(past: &str, refusal: &str, at: &str) {
    let node = gated(past);
    let _agent = capped(&node).start();
    node.await_message("data", "Invalid", refusal);
    assert!(node.get().has_taint(TAINT));

    node.set_gate("data", at);
    await_released(&node);
}

#[track_caller]
fn assert_file_limit(past: &str, (condition, refusal): (&str, &str), at: &str) {
    let node = Node::builder().taint(TAINT).create();
    let agent = capped(&node).gates(past).start();
    node.await_message(condition, "Invalid", refusal);
    assert!(node.get().has_taint(TAINT));

    agent.set_gates(at);
    await_released(&node);
}

#[test]
fn a_gate_may_have_64_kib() {
    assert_gate_limit(
        &padded(PASSING, 64 * KIB + 1),
        "64 KiB",
        &padded(PASSING, 64 * KIB),
    );
}

#[test]
fn a_gate_in_the_file_may_have_64_kib() {
    let file = |bytes| {
        json!({"gates": {"data": {"checks": [{"label": format!("!absent{}", " ".repeat(bytes))}]}}})
            .to_string()
    };
    assert_file_limit(&file(64 * KIB), ("data", "64 KiB"), &file(63 * KIB));
}

#[test]
fn a_gates_file_may_have_1_mib() {
    let mut file = format!("gates:\n  data:\n    {PASSING}");
    for pool in 0.. {
        let gate = format!("  pool-{pool}:\n    nodeSelector: {{pool: p{pool}}}\n    {PASSING}");
        if file.len() + gate.len() >= MIB {
            break;
        }
        file += &gate;
    }
    assert_file_limit(
        &padded(&file, MIB + 1),
        ("agent", "1 MiB"),
        &padded(&file, MIB),
    );
}

#[test]
fn an_endless_gates_file_is_refused() {
    let config = tempfile::NamedTempFile::new().unwrap();
    config.as_file().set_len(1 << 36).unwrap();
    let node = gated(PASSING);
    let _agent = capped(&node).arg("--gates").arg(config.path()).start();

    node.await_message("agent", "Invalid", "1 MiB");
    assert!(node.get().has_taint(TAINT));
}

#[test]
fn a_node_may_have_32_gates_from_both_sources_together() {
    let mut node = Node::builder().taint(TAINT);
    for index in 0..32 {
        node = node.gated(&format!("gate-{index}"), PASSING);
    }
    let node = node.create();
    let _agent = capped(&node)
        .gates(format!("gates:\n  data:\n    {PASSING}"))
        .start();
    node.await_message("agent", "Invalid", "limit of 32");
    node.await_reason("data", "Blocked");
    assert_eq!(node.get().taints().len(), 33);

    node.remove_gate("gate-0");
    eventually_eq(
        "the taints",
        || node.get().taints(),
        [format!("{}:NoSchedule", startup_taint("gate-0"))],
    );
}

#[test]
fn a_gate_may_have_64_checks_and_those_of_any_of_count() {
    let checks = |count| {
        Vec::from_iter((0..count).map(|index| json!({"label": format!("!absent-{index}")})))
    };
    let flat = |count| json!({"checks": checks(count)}).to_string();
    assert_gate_limit(&flat(65), "limit of 64", &flat(64));
    let grouped = |count| json!({"checks": [{"anyOf": checks(count)}]}).to_string();
    assert_gate_limit(&grouped(65), "limit of 64", &grouped(63));
}

#[test]
fn a_gate_may_nest_16_deep_alone_and_in_the_file() {
    // The gate, its list and a check make three levels, and each `anyOf` two more.
    let nested = |levels: usize| {
        let innermost = if levels.is_multiple_of(2) {
            "{label: {selector: '!absent'}}"
        } else {
            "{label: '!absent'}"
        };
        let groups = (levels - 3) / 2;
        format!(
            "{{checks: [{}{innermost}{}]}}",
            "{anyOf: [".repeat(groups),
            "]}".repeat(groups)
        )
    };
    assert_gate_limit(&nested(17), "limit of 16", &nested(16));
    let file = |levels| format!("gates: {{data: {}}}", nested(levels));
    assert_file_limit(&file(17), ("agent", "limit of 16"), &file(16));
    assert_gate_limit(&"[".repeat(64 * KIB), "limit of 16", PASSING);
}

#[test]
fn aliases_may_expand_to_the_size_of_a_gate_and_no_further() {
    let repeated = |times: usize| {
        let selector = format!("!absent{}", " ".repeat(4 * KIB - 50));
        format!(
            "checks: [anyOf: [&a {{label: '{selector}'}}{}]]",
            ", *a".repeat(times - 1)
        )
    };
    assert_gate_limit(&repeated(17), "64 KiB", &repeated(16));
}

#[test]
fn an_alias_bomb_is_refused_in_a_gate_and_in_the_file() {
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        bomb += &format!(
            "a{level}: &a{level} [{}]\n",
            vec![format!("*a{}", level - 1); 9].join(", ")
        );
    }
    assert_gate_limit(&bomb, "aliases expand past the limit of 64 KiB", PASSING);
    let file = format!("gates:\n  data:\n    {PASSING}");
    assert_file_limit(
        &bomb,
        ("agent", "aliases expand past the limit of 1 MiB"),
        &file,
    );
}
