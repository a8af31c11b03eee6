//! `nodegate status`: how the gates of a fleet stand, from the Nodes alone.

mod deleted;
mod table;
mod watch;

use std::collections::{BTreeMap, HashSet};

use clap::Args;
use serde::Serialize;

use super::nodes::Nodes;
use super::output::{self, Format};
use super::{Answer, CannotTell, ClusterArguments, PrefixArgument};
use crate::cluster::Api;
use crate::diagnose::rows::{self, Row, Urgency};
use crate::gate::{AGENT, check_gate_name};
use crate::model::{Node, Reason};
use deleted::Deleted;
use table::Table;

/// Show what each node waits for, stuck nodes first
#[derive(Args)]
#[command(after_help = "\
Exit codes: 0 every gate is Released, 1 some gate is not, 2 the Nodes cannot be read.

Examples:
  nodegate status
  nodegate status -l agentpool=gpu --gate imagenet --watch
  kubectl nodegate status n1 n2 -o json")]
pub struct Arguments {
    #[command(flatten)]
    nodes: Nodes,

    /// Only this gate
    #[arg(long, value_name = "NAME", value_parser = gate_name)]
    gate: Option<String>,

    /// Go on, and print each change
    #[arg(short, long)]
    watch: bool,

    /// How to print the gates
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    prefix: PrefixArgument,

    #[command(flatten)]
    cluster: ClusterArguments,
}

/// What is known of the nodes that were asked about.
#[derive(Default)]
struct Fleet {
    /// By name: the Node's uid, and its rows.
    nodes: BTreeMap<String, (String, Vec<Row>)>,
    deleted: Vec<Deleted>,
}

/// The fleet at one moment, in the order in which it is shown.
#[derive(Serialize)]
struct View {
    ready: bool,
    gates: Vec<Row>,
    /// With those that have no gate.
    #[serde(skip)]
    nodes: usize,
}

pub async fn run(arguments: Arguments) -> Answer {
    let api = Api::new(arguments.cluster.access()).await?;
    if arguments.watch {
        return watch::run(&api, &arguments).await;
    }
    let mut fleet = Fleet::default();
    for node in arguments.nodes.list(&api).await? {
        fleet.put(&node, &arguments);
    }
    fleet.deleted = deleted::lately(&api, &arguments.nodes).await;
    let view = fleet.view(&arguments);
    let found = fleet.all_found(&arguments);
    match arguments.output {
        _ if found.is_err() && view.gates.is_empty() => {}
        Format::Json => drop(output::json(&view)),
        Format::Text => drop(output::line(
            &(Table::default().render(&view.gates) + &table::summary(&view)),
        )),
    }
    found.map(|()| view.ready)
}

fn gate_name(text: &str) -> Result<String, String> {
    check_gate_name(text).map(|()| text.to_owned())
}

impl Arguments {
    /// The agent's own trouble is shown with any gate that it may be about.
    fn shows(&self, row: &Row) -> bool {
        self.gate.as_ref().is_none_or(|gate| {
            let may_concern_it =
                row.reason == Reason::Invalid.as_str() || row.message.contains(&format!("/{gate}"));
            row.name == *gate || ([AGENT, ""].contains(&&*row.name) && may_concern_it)
        })
    }
}

impl Fleet {
    fn put(&mut self, node: &Node, arguments: &Arguments) {
        let mut rows = rows::of(node, &arguments.prefix.annotation_prefix);
        rows.retain(|row| arguments.shows(row));
        self.nodes.insert(
            node.metadata.name.clone(),
            (node.metadata.uid.clone(), rows),
        );
    }

    /// Fails if a node or a gate was asked for that is not there.
    fn all_found(&self, arguments: &Arguments) -> Result<(), CannotTell> {
        arguments.nodes.all_found(|name| self.knows(name))?;
        match &arguments.gate {
            Some(gate) if self.nodes.values().all(|(_, rows)| rows.is_empty()) => {
                Err(CannotTell(format!(
                    "none of the nodes has a gate {gate}; check the name, or run `nodegate doctor`"
                )))
            }
            _ => Ok(()),
        }
    }

    fn knows(&self, name: &str) -> bool {
        self.nodes.contains_key(name) || self.deleted.iter().any(|gone| gone.row.node == name)
    }

    fn view(&self, arguments: &Arguments) -> View {
        let alive: HashSet<&String> = self.nodes.values().map(|(uid, _)| uid).collect();
        let deleted = self
            .deleted
            .iter()
            .filter(|gone| !alive.contains(&gone.uid) && arguments.shows(&gone.row));
        let mut groups: Vec<&[Row]> = self
            .nodes
            .values()
            .map(|(_, rows)| &rows[..])
            .chain(deleted.map(|gone| std::slice::from_ref(&gone.row)))
            .collect();
        // A node's rows stay together, at the place of its most urgent one.
        groups.sort_by_cached_key(|rows| rows.iter().map(Row::urgency).min());
        let gates = groups.concat();
        // A deleted node holds up nobody but someone who asked for that very node.
        let mut named = arguments.nodes.names.iter();
        let ready = named.all(|name| self.nodes.contains_key(name))
            && self.all_found(arguments).is_ok()
            && gates
                .iter()
                .all(|row| matches!(row.urgency(), Urgency::Released | Urgency::Deleted));
        View {
            ready,
            gates,
            nodes: self.nodes.len(),
        }
    }
}
