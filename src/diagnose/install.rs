//! One install of nodegate: as it runs, or as chart values would make it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::gate::fields::Field;
use crate::gate::file::GatesFile;
use crate::gate::selector::Selector;
use crate::gate::sources::DEFAULT_ANNOTATION_PREFIX;
use crate::gate::{Problem, yaml};
use crate::human;
use crate::model::Pod;
use crate::model::daemon_set::{DaemonSet, Placement};
use crate::validate::{self, Agent, Flags, Install, Values};

/// The chart puts this on its DaemonSet.
pub const LABEL: &str = "app.kubernetes.io/name=nodegate";

pub struct Release {
    pub placement: Placement,
    pub install: Install,
    pub annotation_prefix: String,
    pub dry_run: bool,
    /// `None` where it could not be fetched.
    pub file: Option<Result<GatesFile, Problem>>,
    pub origin: Origin,
}

pub enum Origin {
    Installed(Installed),
    Planned(Planned),
}

pub struct Installed {
    pub namespace: String,
    /// Of its DaemonSet. The chart names its policies after it.
    pub name: String,
    pub created: Option<Timestamp>,
    /// Where its agents serve `/status`.
    pub port: Option<u16>,
    /// The ConfigMap with the gates file, and the file's key in it.
    pub gates_source: Option<(String, String)>,
    /// By the name of their node.
    pub pods: Option<BTreeMap<String, Pod>>,
}

pub struct Planned {
    /// The chart's `admissionPolicy.enabled` and `mutatingPolicy.enabled`.
    pub admission_policy: Option<bool>,
    pub mutating_policy: Option<bool>,
    pub tolerate: Vec<Tolerate>,
    pub misreadings: Vec<Problem>,
}

/// An entry of the chart's `tolerate`.
pub struct Tolerate {
    pub namespace: String,
    pub name: String,
    pub selector: Option<Selector>,
}

impl Tolerate {
    pub fn covers(&self, daemon_set: &DaemonSet) -> bool {
        let metadata = &daemon_set.metadata;
        let selects = |selector: &Selector| selector.matches(&metadata.labels);
        self.namespace == metadata.namespace
            && (self.name == metadata.name || self.selector.as_ref().is_some_and(selects))
    }
}

impl Release {
    /// `None` unless `object` is a DaemonSet of agents. The gates file and the pods are filled in later.
    pub fn from_daemon_set(mut object: Value) -> Option<Self> {
        // The items of a list come without it.
        object["kind"] = "DaemonSet".into();
        let daemon_set = DaemonSet::deserialize(&object).ok()?;
        let tree = tree_of(&object)?;
        let agent = Agent::of(&tree, &[])?;
        let pod = tree.find(&["spec", "template", "spec"])?;
        let container = pod
            .items_at(&["containers"])
            .iter()
            .find(|container| Flags::of(container).has("agent"))?;
        let mut flags = Flags::of(container);
        let listen = flags.all::<String>("--listen").pop();
        let port = listen.and_then(|address| address.rsplit(':').next()?.parse().ok());
        let gates_file = flags.all::<PathBuf>("--gates").pop();
        Some(Self {
            placement: daemon_set.spec.template.spec,
            install: agent.install,
            annotation_prefix: agent.annotation_prefix,
            dry_run: flags.has("--dry-run"),
            file: gates_file.is_none().then(|| Ok(GatesFile::default())),
            origin: Origin::Installed(Installed {
                namespace: daemon_set.metadata.namespace,
                name: daemon_set.metadata.name,
                created: daemon_set.metadata.creation_timestamp,
                port,
                gates_source: gates_file.and_then(|file| config_map_of(&file, container, pod)),
                pods: None,
            }),
        })
    }

    pub fn from_values(values: Values) -> Result<Self, Problem> {
        let tree = &values.tree;
        let flag = |path: &[&str]| Field::new("", tree.find(path)?).flag().ok();
        let tolerate = |entry: &yaml::Node| {
            let selector = entry
                .get("selector")
                .map(|node| Field::new("selector", node).selector());
            Ok(Tolerate {
                namespace: entry.text_at(&["namespace"]).to_owned(),
                name: entry.text_at(&["name"]).to_owned(),
                selector: selector.transpose()?,
            })
        };
        let prefix = tree.get("annotationPrefix").and_then(yaml::Node::as_text);
        Ok(Self {
            placement: placement(tree)?,
            annotation_prefix: prefix.unwrap_or(DEFAULT_ANNOTATION_PREFIX).to_owned(),
            dry_run: flag(&["dryRun"]) == Some(true),
            origin: Origin::Planned(Planned {
                admission_policy: flag(&["admissionPolicy", "enabled"]),
                mutating_policy: flag(&["mutatingPolicy", "enabled"]),
                tolerate: tree
                    .items_at(&["tolerate"])
                    .iter()
                    .map(tolerate)
                    .collect::<Result<_, Problem>>()?,
                misreadings: values.misreadings,
            }),
            install: values.install,
            file: Some(Ok(values.file)),
        })
    }

    pub fn installed(&self) -> Option<&Installed> {
        match &self.origin {
            Origin::Installed(installed) => Some(installed),
            Origin::Planned(_) => None,
        }
    }

    /// The gates file, if it could be read.
    pub fn gates(&self) -> Option<&GatesFile> {
        self.file.as_ref()?.as_ref().ok()
    }

    /// How a finding names it.
    pub fn object(&self) -> String {
        match &self.origin {
            Origin::Installed(Installed {
                namespace, name, ..
            }) => format!("daemonset/{namespace}/{name}"),
            Origin::Planned(_) => "values".to_owned(),
        }
    }
}

/// An object of the cluster as `validate` reads one from a file.
pub(super) fn tree_of(object: &impl Serialize) -> Option<yaml::Node> {
    let json = human::escape_json(&serde_json::to_string(object).ok()?);
    yaml::document(&json, validate::BOUNDS).ok()
}

/// The name of the ConfigMap that `file` is mounted from, and the file's key in it.
fn config_map_of(
    file: &Path,
    container: &yaml::Node,
    pod: &yaml::Node,
) -> Option<(String, String)> {
    let mut mounts = container.items_at(&["volumeMounts"]).iter();
    let mount =
        mounts.find(|mount| file.parent() == Some(Path::new(mount.text_at(&["mountPath"]))))?;
    let mut volumes = pod.items_at(&["volumes"]).iter();
    let volume = volumes.find(|volume| volume.text_at(&["name"]) == mount.text_at(&["name"]))?;
    let name = volume.find(&["configMap", "name"])?.as_text()?;
    Some((name.to_owned(), file.file_name()?.to_str()?.to_owned()))
}

/// The values over the chart's defaults. As in Helm, maps are merged, lists replaced, and null removes.
fn placement(values: &yaml::Node) -> Result<Placement, Problem> {
    let mut fields = json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"operator": "Exists"}]});
    for field in ["nodeSelector", "affinity", "tolerations"] {
        match values.get(field) {
            Some(map) if matches!(map.value, yaml::Value::Map(_)) => {
                for entry in map.entries() {
                    fields[field][&*entry.key] = to_json(&entry.value);
                }
            }
            Some(other) => fields[field] = to_json(other),
            None => {}
        }
    }
    remove_nulls(&mut fields);
    Placement::deserialize(&fields).map_err(|error| {
        Problem::general(format!("nodeSelector, affinity or tolerations: {error}"))
    })
}

/// Every single value becomes a string, which is what the fields of a [`Placement`] are.
fn to_json(node: &yaml::Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Text(text) => Value::from(&**text),
        yaml::Value::List(items) => items.iter().map(to_json).collect(),
        yaml::Value::Map(entries) => entries
            .iter()
            .map(|entry| (&*entry.key, to_json(&entry.value)))
            .collect(),
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
