//! Parses the gates that the README and the pages under `docs/` show.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::gate::file::{self, GatesFile};
use crate::gate::table::Table;
use crate::gate::yaml::{self, Node, Value};
use crate::gate::{Gate, Problem, Variables, allow, check_gate_name, kind, parse};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_under(directory: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

/// The YAML documents of a page that have `checks` or `gates` at their top level.
fn examples(page: &str) -> Vec<String> {
    let mut documents = Vec::new();
    let mut lines = page.lines();
    while let Some(fence) = lines.find(|line| line.trim() == "```yaml") {
        let indent = fence.len() - fence.trim_start().len();
        let block: Vec<&str> = lines
            .by_ref()
            .take_while(|line| line.trim() != "```")
            .map(|line| line.get(indent..).unwrap_or_default())
            .collect();
        let declares = |line: &&str| line.starts_with("checks:") || line.starts_with("gates:");
        let gates = block
            .split(|line| *line == "---")
            .filter(|lines| lines.iter().any(declares));
        documents.extend(gates.map(|lines| lines.join("\n")));
    }
    documents
}

/// An example may be the chart's values, which hold the gates file among much else.
fn without_chart_values(tree: Node) -> Node {
    let values = fs::read_to_string(repository().join("manifests/chart/values.yaml")).unwrap();
    let values = yaml::document(&values, file::BOUNDS).unwrap();
    let mut entries = tree.entries().to_vec();
    entries.retain(|entry| {
        GatesFile::NAMES.contains(&&*entry.key) || values.get(&entry.key).is_none()
    });
    Node {
        value: Value::Map(entries.into()),
        ..tree
    }
}

fn gates_in(example: &str) -> Result<Vec<Gate>, Problem> {
    let variables = Variables::placeholders();
    let tree = yaml::document(example, file::BOUNDS)?;
    let mut gates = Vec::new();
    if file::is_gates_file(&tree) {
        for declared in GatesFile::from_tree(&without_chart_values(tree))?.gates {
            check_gate_name(&declared.name).map_err(Problem::general)?;
            gates.push(declared.gate(&variables).map_err(|broken| broken.problem)?);
        }
    } else {
        gates.push(parse::from_text("gate", example, &variables).map_err(|broken| broken.problem)?);
    }
    gates.iter().try_for_each(allow::refuse_reserved)?;
    Ok(gates)
}

fn gates_on(page: &Path) -> Vec<Gate> {
    let read = |example: &String| {
        gates_in(example)
            .unwrap_or_else(|problem| panic!("{}: {problem}\n{example}", page.display()))
    };
    examples(&fs::read_to_string(page).unwrap())
        .iter()
        .flat_map(read)
        .collect()
}

#[test]
fn every_gate_in_the_manual_is_valid() {
    let mut pages = pages_under(&repository().join("docs"));
    let top = fs::read_dir(repository())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    pages.extend(top.filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    assert!(pages.iter().flat_map(|page| gates_on(page)).count() > 0);
}

#[test]
fn the_reference_has_an_example_of_every_kind() {
    let gates = gates_on(&repository().join("docs/checks.md"));
    let checks = gates.iter().flat_map(|gate| &gate.checks);
    let shown: BTreeSet<&str> = checks.map(|check| check.kind.name()).collect();
    assert_eq!(shown, kind::names().collect());
}

#[test]
fn a_mistake_is_found_in_any_form_of_example() {
    let page = "\
```yaml\nkind: Node\n---\nchecks: [fiel: /a]\n```
1. Then:\n   ```yaml\n   hostPaths: [/a]\n   gates:\n     a: {checks: []}\n   ```
```yaml\nhostPath: [/a]\ngates: {}\n```";
    let examples = examples(page);
    assert_eq!(examples.len(), 3);
    for (example, mistake) in examples.iter().zip(["fiel", "empty", "hostPath"]) {
        assert!(gates_in(example).unwrap_err().to_string().contains(mistake));
    }
}
