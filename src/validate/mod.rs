//! Finds the gates in a file of any kind, and checks them with no node and no cluster.

mod autoscalers;
mod daemon_set;
mod embedded;
mod flags;
mod helm;
mod manifest;
mod release;
mod setting;
mod values;
pub mod warnings;

use serde::Serialize;

use crate::gate::file::{self, GatesFile};
use crate::gate::limits::GATES_PER_NODE;
use crate::gate::names::UNNAMED;
use crate::gate::yaml::{self, Bounds, Node};
use crate::gate::{Broken, Gate, Position, Problem, Variables, allow, check_gate_name, parse};
pub use autoscalers::{ClusterAutoscaler, NodePool};
pub use daemon_set::Agent;
pub use flags::Flags;
pub use setting::{Install, Platform, Setting, Spelling};
pub use values::Values;
use warnings::About;

/// Room for all that a chart renders, with the deep schemas of its CRDs.
pub const BOUNDS: Bounds = Bounds {
    bytes: 64 << 20,
    depth: 200,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// What a file was read as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Gate,
    GatesFile,
    ChartValues,
    Manifests,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub form: Form,
    pub gates: usize,
    pub problems: Vec<(Severity, Problem)>,
}

/// `file_name` settles whether a file that could be either is a gates file or the chart's values.
pub fn validate(text: &str, file_name: &str, annotation_prefix: &str) -> Findings {
    let text = text.trim_start_matches('\u{feff}');
    let mut findings = Findings::default();
    let documents = match yaml::documents(text, BOUNDS) {
        Ok(documents) if !documents.is_empty() => documents,
        Ok(_) if values::is_named_for_values(file_name) => {
            findings.warn(Problem::general("the file is empty, so it sets no gates"));
            return findings;
        }
        read => {
            findings.error(read.err().unwrap_or_else(|| {
                Problem::general("the file is empty; write `gates: {}` if there are no gates")
            }));
            return findings;
        }
    };
    let mut forms = documents.iter().map(|tree| form_of(tree, file_name));
    // A gate among manifests is a mistake that its own parser reports, as a second document.
    findings.form = forms
        .find(|form| *form != Form::Manifests)
        .unwrap_or(Form::Manifests);
    match findings.form {
        Form::Gate => findings.lone_gate(UNNAMED, text, &Setting::default()),
        Form::GatesFile => findings.gates_file(GatesFile::parse(text), &Setting::default()),
        Form::ChartValues | Form::Manifests => {
            let objects = manifest::objects(&documents);
            let agents = objects
                .iter()
                .filter_map(|object| Agent::of(object, &objects));
            let agents = Vec::from_iter(agents);
            for problem in agents.iter().flat_map(|agent| &agent.problems) {
                findings.error(problem.clone());
            }
            let setting = Setting {
                node_pools: objects.iter().copied().filter_map(NodePool::of).collect(),
                cluster_autoscaler: objects.iter().copied().find_map(ClusterAutoscaler::of),
                ..Setting::default()
            };
            for tree in &documents {
                if form_of(tree, file_name) == Form::ChartValues {
                    for tree in release::our_values(tree, true) {
                        values::examine(tree, true, &setting, &mut findings);
                    }
                } else {
                    manifest::Walk::new(text, annotation_prefix, &agents, &setting, &mut findings)
                        .document(tree);
                }
            }
        }
    }
    if findings.gates == 0 && findings.problems.is_empty() {
        findings.warn(Problem::general(match findings.form {
            Form::Manifests => format!(
                "there are no gates in it; a gate is an annotation `{annotation_prefix}/NAME` (see --annotation-prefix)"
            ),
            _ => "there are no gates in it".to_owned(),
        }));
    }
    findings.problems.sort_by_key(|(_, problem)| problem.at);
    // An alias repeats its anchor's problems.
    findings.problems.dedup();
    findings
}

/// The chart's values in a values file, an umbrella chart's values, a HelmRelease or an Application.
pub fn read_values(text: &str) -> Result<Values, Problem> {
    let documents = yaml::documents(text, BOUNDS)?;
    let mut found = Vec::new();
    for tree in documents.iter().filter(|tree| !manifest::is_one(tree)) {
        found.extend(release::our_values(tree, true).into_iter().cloned());
    }
    for release in manifest::objects(&documents)
        .into_iter()
        .flat_map(release::in_object)
    {
        let tree = match release
            .values
            .as_text()
            .map(|text| yaml::document(text, BOUNDS))
        {
            None => release.values.clone(),
            Some(Ok(tree)) => tree,
            Some(Err(problem)) if release.is_ours => {
                return Err(release
                    .values
                    .at
                    .problem(format!("in these values, {problem}")));
            }
            Some(Err(_)) => continue,
        };
        found.extend(
            release::our_values(&tree, release.is_ours)
                .into_iter()
                .cloned(),
        );
    }
    match &found[..] {
        [only] => Values::read(only),
        [] if documents.is_empty() => Values::read(&yaml::document(text, BOUNDS)?),
        [] => Err(Problem::general(
            "it has no values of the nodegate chart; give a values file, a HelmRelease or an Application",
        )),
        _ => Err(Problem::general(
            "it has values for more than one install of nodegate; give them one at a time",
        )),
    }
}

fn form_of(tree: &Node, file_name: &str) -> Form {
    if tree.get("checks").is_some() {
        Form::Gate
    } else if manifest::is_one(tree) {
        Form::Manifests
    } else if values::are_these(tree, file_name) || !values::of_subcharts(tree).is_empty() {
        Form::ChartValues
    } else if file::is_gates_file(tree) {
        Form::GatesFile
    } else if manifest::has_annotations(tree) {
        Form::Manifests
    } else {
        Form::Gate
    }
}

/// Where that part of a gate is written, or else where the gate begins.
fn place(gate: &Node, about: About) -> Position {
    let part = match about {
        About::Field(name) => gate.get(name),
        About::Check(index) => gate.get("checks").and_then(|list| list.items().get(index)),
    };
    part.unwrap_or(gate).at
}

impl Findings {
    pub fn error(&mut self, problem: Problem) {
        self.problems.push((Severity::Error, problem));
    }

    fn warn(&mut self, problem: Problem) {
        self.problems.push((Severity::Warning, problem));
    }

    fn lone_gate(&mut self, name: &str, text: &str, setting: &Setting) {
        match yaml::document(text, file::BOUNDS) {
            Ok(tree) => {
                let gate = parse::from_text(name, text, &Variables::placeholders());
                self.gate(gate, &tree, setting);
            }
            Err(problem) => {
                self.gates += 1;
                self.error(problem);
            }
        }
    }

    fn gates_file(&mut self, file: Result<GatesFile, Problem>, setting: &Setting) {
        let gates = match file {
            Ok(file) => file.gates,
            Err(problem) => return self.error(problem),
        };
        for declared in &gates {
            self.name(&declared.name, declared.at);
            let gate = declared.gate(&Variables::placeholders());
            self.gate(gate, &declared.tree, setting);
        }
        let on_every_node = gates
            .iter()
            .filter(|gate| gate.selector().is_ok_and(|selector| selector.is_empty()));
        self.count(on_every_node.map(|gate| gate.at));
    }

    fn gate(&mut self, gate: Result<Gate, Broken>, tree: &Node, setting: &Setting) {
        self.gates += 1;
        let gate = match gate {
            Ok(gate) => gate,
            Err(broken) => return self.error(broken.problem),
        };
        if let Err(problem) = allow::refuse_reserved(&gate) {
            let own = gate.taint.is_some_and(|own| allow::is_reserved(&own.key));
            let at = place(tree, About::Field(if own { "taint" } else { "addTaints" }));
            return self.error(at.problem(problem.message));
        }
        for warning in warnings::of(&gate, &setting.for_gate(tree)) {
            self.warn(place(tree, warning.about).problem(warning.message));
        }
    }

    fn name(&mut self, name: &str, at: Position) {
        if let Err(message) = check_gate_name(name) {
            self.error(at.problem(message));
        }
    }

    /// `gates` are the places of gates that all reach one node.
    fn count(&mut self, mut gates: impl Iterator<Item = Position>) {
        if let Some(one_too_many) = gates.nth(GATES_PER_NODE) {
            self.error(one_too_many.problem(format!(
                "a node would have more than the limit of {GATES_PER_NODE} gates; merge or remove some"
            )));
        }
    }

    /// Takes in what `examine` finds in the text of `scalar`, at its places in the `outer` text.
    fn within(&mut self, scalar: &Node, outer: &str, examine: impl FnOnce(&mut Self, &str)) {
        let mut inner = Self::default();
        examine(&mut inner, scalar.as_text().unwrap_or_default());
        self.gates += inner.gates;
        for (severity, Problem { at, message }) in inner.problems {
            let at = at.and_then(|at| embedded::locate(at, scalar, outer));
            self.problems
                .push((severity, at.unwrap_or(scalar.at).problem(message)));
        }
    }
}
