//! What a DaemonSet of agents may do, by its own flags and its roles.

use super::flags::Flags;
use super::values::is_on;
use super::{Install, Spelling};
use crate::gate::sources::DEFAULT_ANNOTATION_PREFIX;
use crate::gate::yaml::Node;
use crate::gate::{Allow, Problem};

const POD: [&str; 3] = ["spec", "template", "spec"];
const IMAGE_USER: &str = "65532";

pub struct Agent {
    pub install: Install,
    pub annotation_prefix: String,
    /// Flags with which it would not start.
    pub problems: Vec<Problem>,
    namespace: String,
    config_maps: Vec<String>,
}

impl Agent {
    /// `None` unless `object` is a DaemonSet that runs `nodegate agent`. Its roles are looked for
    /// among `objects`; where they are not there, it is taken to have every right.
    pub fn of(object: &Node, objects: &[&Node]) -> Option<Self> {
        let pod = object
            .find(&POD)
            .filter(|_| object.text_at(&["kind"]) == "DaemonSet")?;
        let mut containers = pod.items_at(&["containers"]).iter();
        let container = containers.find(|container| runs_agent(container, object))?;
        let mut flags = Flags::of(container);
        let may_list = |resource| may_list(pod, resource, objects);
        let install = Install {
            allow: Allow {
                paths: flags.all("--allow-path"),
                hosts: flags.all("--allow-host"),
                taints: flags.all("--allow-taint"),
                add_taints: flags.all("--allow-add-taint"),
                exec: flags.all("--allow-exec"),
                sockets: flags.all("--allow-socket"),
                delete_node: flags.has("--allow-delete-node"),
            },
            host_pid: is_on(pod, &["hostPID"]),
            sees_pods: may_list("pods"),
            sees_daemon_sets: may_list("daemonsets"),
            sees_devices: may_list("resourceslices"),
            sees_events: may_list("events"),
            has_default_user: user(container)
                .or(user(pod))
                .is_none_or(|uid| uid == IMAGE_USER),
            spelling: Spelling::Flags,
        };
        let prefix: Option<String> = flags.all("--annotation-prefix").pop();
        let prefix = prefix.as_deref().unwrap_or(DEFAULT_ANNOTATION_PREFIX);
        let volumes = pod.items_at(&["volumes"]).iter();
        Some(Self {
            install,
            annotation_prefix: prefix.trim_end_matches('/').into(),
            problems: flags.problems,
            namespace: object.text_at(&["metadata", "namespace"]).into(),
            config_maps: volumes
                .map(|volume| volume.text_at(&["configMap", "name"]).into())
                .collect(),
        })
    }

    pub fn mounts(&self, config_map: &Node) -> bool {
        let name = config_map.text_at(&["metadata", "name"]);
        self.namespace == config_map.text_at(&["metadata", "namespace"])
            && self.config_maps.iter().any(|mounted| mounted == name)
    }
}

/// The uid that a pod or a container asks for.
fn user(holder: &Node) -> Option<&str> {
    holder.find(&["securityContext", "runAsUser"])?.as_text()
}

fn runs_agent(container: &Node, daemon_set: &Node) -> bool {
    let words = Flags::of(container).words;
    let names = [
        container.text_at(&["image"]),
        words.first().map_or("", |(program, _)| program),
        daemon_set.text_at(&["metadata", "labels", "app.kubernetes.io/name"]),
    ];
    words.iter().take(2).any(|(word, _)| *word == "agent")
        && names.iter().any(|name| name.contains("nodegate"))
}

fn may_list(pod: &Node, resource: &str, objects: &[&Node]) -> bool {
    let of_kind = |kind: &str| {
        let kind = kind.to_owned();
        objects
            .iter()
            .filter(move |object| object.text_at(&["kind"]) == kind)
    };
    let account = pod.text_at(&["serviceAccountName"]);
    let binds_account = |binding: &&&Node| {
        let mut subjects = binding.items_at(&["subjects"]).iter();
        subjects.any(|subject| subject.text_at(&["name"]) == account)
    };
    let includes = |rule: &Node, list, wanted| {
        let mut names = rule.items_at(&[list]).iter().filter_map(Node::as_text);
        names.any(|name| name == wanted || name == "*")
    };
    let grants = |binding: &&Node| {
        let name = binding.text_at(&["roleRef", "name"]);
        let role = of_kind(binding.text_at(&["roleRef", "kind"]))
            .find(|role| role.text_at(&["metadata", "name"]) == name);
        role.is_none_or(|role| {
            let mut rules = role.items_at(&["rules"]).iter();
            rules.any(|rule| {
                includes(rule, "resources", resource) && includes(rule, "verbs", "list")
            })
        })
    };
    // A Node's Events are in `default`, so a role there is enough for them.
    let local = of_kind("RoleBinding").filter(|binding| {
        resource == "events" && binding.text_at(&["metadata", "namespace"]) == "default"
    });
    let mut bindings = of_kind("ClusterRoleBinding")
        .chain(local)
        .filter(binds_account)
        .peekable();
    bindings.peek().is_none() || bindings.any(grants)
}
