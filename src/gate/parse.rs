//! Reads one gate. Where that fails, it works out which taint the gate was meant to hold.

use super::fields::Field;
use super::kind::cluster::PodState;
use super::limits::{DEPTH, GATE_BYTES};
use super::problem::{nearest, quoted};
use super::yaml::{self, Bounds, Node, Value};
use super::{
    Broken, Effect, Gate, Kind, Mode, OnTimeout, Problem, Taint, TaintPattern, Variables, check,
    digest,
};

pub const FIELDS: [&str; 8] = [
    "checks",
    "taint",
    "mode",
    "timeout",
    "stallTimeout",
    "onTimeout",
    "protectFromScaleDown",
    "addTaints",
];
const BOUNDS: Bounds = Bounds {
    bytes: GATE_BYTES,
    depth: DEPTH,
};
/// Within these, a gate that is over a limit can still tell its taint. All the annotations of a Node fit.
const LOOSE_BOUNDS: Bounds = Bounds {
    bytes: 4 * GATE_BYTES,
    depth: 4 * DEPTH,
};
const MODES: [(&str, Mode); 3] = [
    ("startup", Mode::Startup),
    ("boot", Mode::Boot),
    ("continuous", Mode::Continuous),
];
const ON_TIMEOUT: [(&str, OnTimeout); 3] = [
    ("hold", OnTimeout::Hold),
    ("release", OnTimeout::Release),
    ("deleteNode", OnTimeout::DeleteNode),
];

/// A gate that stands alone, as in an annotation.
pub fn from_text(name: &str, text: &str, variables: &Variables) -> Result<Gate, Broken> {
    let tree = yaml::document(text, BOUNDS).map_err(|problem| {
        let tree = yaml::document(text, LOOSE_BOUNDS).ok();
        Broken {
            taint: tree.and_then(|tree| intended_taint(name, &tree, &[])),
            problem,
        }
    })?;
    from_tree(name, &tree, &[], variables)
}

/// `extra` names the fields that the caller reads itself.
pub(super) fn from_tree(
    name: &str,
    tree: &Node,
    extra: &[&str],
    variables: &Variables,
) -> Result<Gate, Broken> {
    gate(name, tree, extra, variables).map_err(|problem| Broken {
        taint: intended_taint(name, tree, extra),
        problem,
    })
}

fn gate(name: &str, tree: &Node, extra: &[&str], variables: &Variables) -> Result<Gate, Problem> {
    if tree.is_null() {
        return Err(tree
            .at
            .problem("the gate is empty; give it checks, as in `checks: [file: /path]`"));
    }
    if tree.weight > GATE_BYTES {
        return Err(Problem {
            at: Some(tree.at),
            ..yaml::too_large(GATE_BYTES)
        });
    }
    let fields = Field {
        name: "the gate",
        node: tree,
    }
    .fields(&[&FIELDS, extra].concat())?;
    let taint = fields
        .optional("taint", pattern)?
        .unwrap_or_else(|| TaintPattern::default_for(name));
    let gate = Gate {
        name: name.to_owned(),
        checks: fields.required("checks", |list| check::parse_list(list, variables))?,
        digest: fields.required("checks", |list| Ok(digest::of(&taint, list.node)))?,
        mode: fields.or_default("mode", |mode| mode.choice(&MODES))?,
        timeout: fields.optional("timeout", Field::duration)?,
        stall_timeout: fields.optional("stallTimeout", Field::duration)?,
        on_timeout: fields.or_default("onTimeout", |action| action.choice(&ON_TIMEOUT))?,
        protect_from_scale_down: fields.or_default("protectFromScaleDown", Field::flag)?,
        add_taints: fields.or_default("addTaints", |list| added_taints(list, &taint))?,
        taint,
    };
    let unbounded_protection = gate.protect_from_scale_down && gate.timeout.is_none();
    if let Some(field) = fields
        .field("protectFromScaleDown")
        .filter(|_| unbounded_protection)
    {
        return Err(field.problem("needs `timeout`, or a stuck node would be kept for ever"));
    }
    let waits_for_success = gate
        .kinds()
        .any(|kind| matches!(kind, Kind::Pod(pod) if pod.state == PodState::Succeeded));
    if let Some(field) = fields
        .field("mode")
        .filter(|_| waits_for_success && gate.mode != Mode::Startup)
    {
        return Err(field.problem(
            "a pod that has `Succeeded` does not run again; use `mode: startup` or `state: Ready`",
        ));
    }
    Ok(gate)
}

fn pattern(field: Field<'_>) -> Result<TaintPattern, Problem> {
    if matches!(field.node.value, Value::Map(_)) {
        return Err(field.problem("write it on one line as kubectl does: `key=value:NoSchedule`"));
    }
    field.parse(TaintPattern::parse)
}

fn added_taints(list: Field<'_>, own: &TaintPattern) -> Result<Vec<Taint>, Problem> {
    let mut taints: Vec<Taint> = Vec::new();
    for item in list.list(Ok)? {
        let TaintPattern { key, value, effect } = pattern(item)?;
        let taint = match effect {
            None => {
                return Err(item.problem(format!(
                    "{} needs an effect, as in `key=value:NoSchedule`",
                    quoted(&key)
                )));
            }
            Some(Effect::NoExecute) => {
                return Err(item.problem("`NoExecute` would evict running pods; use `NoSchedule`"));
            }
            Some(effect) => Taint::new(&key, &value.unwrap_or_default(), effect),
        };
        if own.matches(&taint) {
            return Err(item.problem("this is the taint that the gate removes; use another key"));
        }
        if taints.iter().any(|other| other.collides_with(&taint)) {
            return Err(
                item.problem("a Node cannot have two taints of one key and effect; keep one")
            );
        }
        taints.push(taint);
    }
    Ok(taints)
}

/// The taint that a broken gate names, unless there is any doubt.
pub(super) fn intended_taint(name: &str, tree: &Node, extra: &[&str]) -> Option<TaintPattern> {
    if !matches!(tree.value, Value::Map(_) | Value::Null) {
        return None;
    }
    let mut written = tree.entries().iter().filter(|entry| &*entry.key == "taint");
    if let Some(entry) = written.next() {
        return TaintPattern::parse(entry.value.as_text()?)
            .ok()
            .filter(|_| written.next().is_none());
    }
    let known = [&FIELDS, extra].concat();
    let may_be_taint = |key: &str| {
        !known.contains(&key) && matches!(nearest(key, &known), None | Some("taint" | "addTaints"))
    };
    let doubt = tree
        .entries()
        .iter()
        .any(|entry| may_be_taint(&entry.key) || has_misplaced_taint(&entry.value));
    (!doubt).then(|| TaintPattern::default_for(name))
}

/// Whether a `taint` was indented into something else.
fn has_misplaced_taint(node: &Node) -> bool {
    node.items().iter().any(has_misplaced_taint)
        || node.entries().iter().any(|entry| {
            nearest(&entry.key, &["taint"]).is_some() || has_misplaced_taint(&entry.value)
        })
}
