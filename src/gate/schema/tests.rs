//! The parser lists what it knows when it meets a word like none of them, so it can be asked.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::gate::file::GatesFile;
use crate::gate::{Variables, kind};

const STRANGER: &str = "qqqqqqqqqqqqqqqqqqqqqqqq";

fn definitions() -> serde_json::Map<String, Value> {
    let schema: Value = serde_json::from_str(super::TEXT).unwrap();
    schema["definitions"].as_object().unwrap().clone()
}

/// A gates file with `entry` in the map that this definition describes, and all that must be beside it.
fn file_with(definition: &str, entry: &str) -> String {
    let gate = |fields: String| format!("gates: {{g: {{{fields}}}}}");
    let check = |fields: String| gate(format!("checks: [{{{fields}}}]"));
    let selector = |fields: String| gate(format!("checks: [file: /f], nodeSelector: {{{fields}}}"));
    match definition {
        "gatesFile" => entry.to_owned(),
        "gate" => gate(format!("checks: [file: /f], {entry}")),
        "check" => check(entry.to_owned()),
        "member" => check(format!("anyOf: [{entry}]")),
        "labelSelector" => selector(format!("matchLabels: {{}}, {entry}")),
        "requirement" => selector(format!("matchExpressions: [{{key: k, {entry}}}]")),
        "dataset" => check(format!("dataset: {{path: /d, manifest: m, {entry}}}")),
        "pod" => check(format!("pod: {{namespace: n, daemonSet: d, {entry}}}")),
        kind => check(format!("{kind}: {{{entry}}}")),
    }
}

fn known_to_the_parser(file: &str) -> BTreeSet<String> {
    let problem = match GatesFile::parse(file) {
        Ok(file) => {
            let gate = file.gates[0].gate(&Variables::placeholders());
            gate.unwrap_err().problem
        }
        Err(problem) => problem,
    };
    let Some((_, known)) = problem.message.split_once("expected one of: ") else {
        panic!("{file} gave no list: {problem}");
    };
    known.split(", ").map(str::to_owned).collect()
}

fn properties(definition: &Value) -> impl Iterator<Item = (&String, &Value)> {
    definition["properties"].as_object().into_iter().flatten()
}

#[test]
fn every_map_has_the_fields_that_the_parser_knows() {
    let mut compared = BTreeSet::new();
    for (name, definition) in definitions() {
        let fields: BTreeSet<String> = properties(&definition)
            .map(|(field, _)| field.clone())
            .collect();
        if !fields.is_empty() {
            let file = file_with(&name, &format!("{STRANGER}: 1"));
            assert_eq!(fields, known_to_the_parser(&file), "{name}");
            assert_eq!(definition["additionalProperties"], false, "{name}");
            compared.insert(name);
        }
    }
    for kind in kind::names().filter(|kind| *kind != "anyOf") {
        assert!(
            compared.contains(kind),
            "{kind} has no fields in the schema"
        );
    }
}

#[test]
fn every_choice_has_the_values_that_the_parser_knows() {
    let mut compared = 0;
    for (name, definition) in definitions() {
        for (field, property) in properties(&definition) {
            if let Ok(values) = serde_json::from_value::<BTreeSet<String>>(property["enum"].clone())
            {
                let file = file_with(&name, &format!("{field}: {STRANGER}"));
                assert_eq!(values, known_to_the_parser(&file), "{name}.{field}");
                compared += 1;
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn a_check_needs_exactly_one_of_the_parsers_kinds() {
    let required: Vec<Value> = kind::names()
        .map(|kind| serde_json::json!({"required": [kind]}))
        .collect();
    assert_eq!(definitions()["oneKind"]["oneOf"], Value::from(required));
}
