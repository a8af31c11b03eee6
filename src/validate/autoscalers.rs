//! What manifests say about the autoscaler that starts a gate's nodes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::flags::Flags;
use crate::gate::taint::{OLD_STARTUP_PREFIX, STARTUP_PREFIX};
use crate::gate::yaml::Node;
use crate::gate::{Taint, TaintPattern};

/// The default of both of Cluster Autoscaler's limits on a new node.
const DEFAULT_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Cluster Autoscaler's flags. The default is one that was given none.
#[derive(Clone, Debug, Default)]
pub struct ClusterAutoscaler {
    startup_time: Option<Duration>,
    provision_time: Option<Duration>,
    startup_taints: Vec<String>,
    startup_prefixes: Vec<String>,
}

/// A Karpenter NodePool.
#[derive(Clone, Debug)]
pub struct NodePool {
    pub name: String,
    pub startup_taints: Vec<Taint>,
    pub taints: Vec<Taint>,
    /// The labels that its nodes get, each with its possible values. With none, it may have any.
    pub labels: BTreeMap<String, Vec<String>>,
    /// `None` is never.
    pub consolidate_after: Option<Duration>,
}

impl ClusterAutoscaler {
    /// `None` unless `object` is a Deployment that runs it.
    pub fn of(object: &Node) -> Option<Self> {
        let containers = object.items_at(&["spec", "template", "spec", "containers"]);
        let runs_it = |container: &&Node| {
            let image = container.text_at(&["image"]).rsplit('/').next();
            image.is_some_and(|name| name.split([':', '@']).next() == Some("cluster-autoscaler"))
        };
        let mut flags = Flags::of(containers.iter().find(runs_it)?);
        let mut limit = |flag| duration(&flags.all::<String>(flag).pop()?);
        Some(Self {
            startup_time: limit("--max-node-startup-time"),
            provision_time: limit("--max-node-provision-time"),
            startup_taints: [flags.all("--startup-taint"), flags.all("--ignore-taint")].concat(),
            startup_prefixes: flags.all("--startup-taint-prefix"),
        })
    }

    /// How long it waits for a held node before it starts another.
    pub fn patience(&self) -> Duration {
        let limit = |limit: Option<Duration>| limit.unwrap_or(DEFAULT_LIMIT);
        limit(self.startup_time).min(limit(self.provision_time))
    }

    pub fn knows_startup_taint(&self, key: &str) -> bool {
        let given = self.startup_prefixes.iter().map(String::as_str);
        let mut prefixes = given.chain([STARTUP_PREFIX, OLD_STARTUP_PREFIX]);
        prefixes.any(|prefix| key.starts_with(prefix))
            || self.startup_taints.iter().any(|known| known == key)
    }
}

impl NodePool {
    /// `None` unless `object` is one.
    pub fn of(object: &Node) -> Option<Self> {
        let is_one = object.text_at(&["apiVersion"]).starts_with("karpenter.sh/")
            && object.text_at(&["kind"]) == "NodePool";
        let taints = |name| {
            let items = object.items_at(&["spec", "template", "spec", name]);
            items.iter().filter_map(taint).collect()
        };
        is_one.then(|| Self {
            name: object.text_at(&["metadata", "name"]).into(),
            startup_taints: taints("startupTaints"),
            taints: taints("taints"),
            labels: declared_labels(object),
            consolidate_after: match object.text_at(&["spec", "disruption", "consolidateAfter"]) {
                "" => Some(Duration::ZERO),
                text => duration(text),
            },
        })
    }
}

/// From a NodePool's template: its labels, and the requirements that give a node one.
fn declared_labels(pool: &Node) -> BTreeMap<String, Vec<String>> {
    let texts =
        |items: &[Node]| Vec::from_iter(items.iter().filter_map(Node::as_text).map(String::from));
    let fixed = pool.find(&["spec", "template", "metadata", "labels"]);
    let fixed = fixed.into_iter().flat_map(Node::entries);
    let required = pool.items_at(&["spec", "template", "spec", "requirements"]);
    let required = required.iter().filter_map(|item| {
        let values = match item.text_at(&["operator"]) {
            "In" => texts(item.items_at(&["values"])),
            "DoesNotExist" => return None,
            _ => Vec::new(),
        };
        Some((item.text_at(&["key"]).to_owned(), values))
    });
    required
        .chain(fixed.map(|entry| {
            (
                entry.key.to_string(),
                texts(std::slice::from_ref(&entry.value)),
            )
        }))
        .collect()
}

fn taint(item: &Node) -> Option<Taint> {
    let field = |name| item.text_at(&[name]);
    let pattern = TaintPattern::parse(&format!("key:{}", field("effect"))).ok()?;
    Some(Taint::new(field("key"), field("value"), pattern.effect?))
}

fn duration(text: &str) -> Option<Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}
