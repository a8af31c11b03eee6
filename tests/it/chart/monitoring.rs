//! The dashboard's queries and the alerts, on a real Prometheus that scrapes a real agent.

use std::path::Path;

use super::*;

struct Prometheus {
    _process: Process,
    address: String,
}

impl Prometheus {
    fn scraping(agent: &Agent, node: &Node, rules: &Value, dir: &Path) -> Self {
        // As the chart's PodMonitor labels it.
        let target = json!({"targets": [agent.address()], "labels": {"node": node.name}});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{"job_name": "nodegate", "static_configs": [target]}],
        });
        std::fs::write(dir.join("prometheus.yml"), config.to_string()).unwrap();
        std::fs::write(dir.join("rules.json"), rules.to_string()).unwrap();
        let process = tool("prometheus")
            .current_dir(dir)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg("--web.listen-address=127.0.0.1:0")
            .start();
        let listening = process.await_log("Listening on");
        process.await_log("Server is ready");
        let mut words = listening.split_whitespace();
        let address = words.find_map(|word| word.strip_prefix("address="));
        Self {
            address: address.unwrap().to_owned(),
            _process: process,
        }
    }

    fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let base = format!("http://{}/api/v1/{path}", self.address);
        let url = url::Url::parse_with_params(&base, parameters).unwrap();
        let client = reqwest::blocking::Client::builder().no_proxy().build();
        let mut answer: Value = client.unwrap().get(url).send().unwrap().json().unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }

    fn series(&self, query: &str) -> Vec<Value> {
        items(&self.get("query", &[("query", query)])["result"]).to_vec()
    }
}

fn monitored() -> Vec<Value> {
    let dashboard = json!({"enabled": true, "namespace": "grafana", "labels": {"team": "ml"}});
    let values = json!({"prometheusRule": {"enabled": true}, "dashboard": dashboard});
    render(values, &[])
}

fn dashboard_in(objects: &[Value]) -> Option<&Value> {
    let is_dashboard = |object: &&Value| object["metadata"]["labels"]["grafana_dashboard"] == "1";
    objects.iter().find(is_dashboard)
}

#[test]
fn the_dashboard_is_rendered_on_request_where_grafanas_sidecar_finds_it() {
    assert_eq!(dashboard_in(&render(json!({}), &[])), None);
    let objects = monitored();
    let metadata = &dashboard_in(&objects).unwrap()["metadata"];
    assert_eq!(metadata["namespace"], "grafana");
    assert_eq!(metadata["labels"]["team"], "ml");
}

/// A node with something for each panel: half a dataset, a failing task, and gates in other states.
fn troubled_node(data: &Path) -> (Node, Agent, Pod) {
    std::fs::write(data.join("a"), "1234").unwrap();
    let files = json!([{"path": "a", "size": 4}, {"path": "b", "size": 4}]);
    let download = json!({"from": "https://store.invalid/a.bin", "to": data.join("model")});
    let values = json!({
        "hostPaths": [data],
        "gates": {
            "half": {"timeout": "1s", "checks": [{"dataset": {"path": data, "files": files}}]},
            "model": {"checks": [{"download": download}]},
            "quick": {"checks": [{"file": data.join("go")}]},
        },
    });
    let mut node = Node::builder().gated("broken", "checks: []");
    for gate in ["half", "model", "quick"] {
        node = node.taint(&startup_taint(gate));
    }
    let node = node.create();
    let (release, file) = (
        cluster().release(&values),
        gates_file(&render(values.clone(), &[])),
    );
    let agent = Agent::on(&node)
        .values(values)
        .gates(&file)
        .listen()
        .start();
    node.await_reason("quick", "Waiting");
    std::fs::write(data.join("go"), "").unwrap();

    let id = text(&file["gates"]["model"]["checks"][0]["download"]["id"]);
    let label = format!("task.nodegate.dev/{id}");
    node.await_state("the task's label", |node| {
        node.0["metadata"]["labels"][&label].is_string()
    });
    let container = json!({"name": "task", "image": "localhost/never-pulled"});
    let pod = Pod::on(&node)
        .namespace(&release.name)
        .daemon_set(&format!("{}-{id}", release.name))
        .label("nodegate.dev/task", id)
        .label("nodegate.dev/gate", "model")
        .with(json!({"spec": {"initContainers": [container]}}))
        .create();
    pod.set_status(json!({"phase": "Pending", "initContainerStatuses": [{
        "name": "task", "image": "", "imageID": "", "ready": false, "restartCount": 2,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
    }]}));
    (node, agent, pod)
}

#[test]
fn every_panel_has_data_and_every_alert_has_its_metrics() {
    let objects = monitored();
    let [data, dir] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (node, agent, _pod) = troubled_node(data.path());
    let rules = &of_kind(&objects, "PrometheusRule")["spec"];
    let prometheus = Prometheus::scraping(&agent, &node, rules, dir.path());

    let dashboard = text(&dashboard_in(&objects).unwrap()["data"]["nodegate.json"]);
    let dashboard: Value = serde_json::from_str(dashboard).unwrap();
    let panels = items(&dashboard["panels"]);
    assert!(!panels.is_empty());
    for panel in panels {
        let query = text(&panel["targets"][0]["expr"]);
        let query = query
            .replace("$gate", ".*")
            .replace("$__rate_interval", "1m");
        eventually(&query, || !prometheus.series(&query).is_empty());
    }
    let held = text(&panels[0]["targets"][0]["expr"]).replace("$gate", "half|model|quick");
    let total = || prometheus.series(&format!("sum({held})"))[0]["value"][1].clone();
    eventually_eq("the gates that hold the node", total, "2");

    let loaded = || items(&prometheus.get("rules", &[])["groups"][0]["rules"]).to_vec();
    let pending = || {
        let pending = loaded()
            .into_iter()
            .filter(|rule| rule["state"] == "pending");
        Vec::from_iter(pending.map(|rule| rule["name"].clone()))
    };
    let expected = ["GateTimedOut", "GateInvalid", "TaskFailing"];
    eventually_eq(
        "the alerts",
        pending,
        expected.map(|name| format!("Nodegate{name}")),
    );
    for rule in loaded() {
        assert_eq!(rule["health"], "ok", "{rule}");
        let words = text(&rule["query"]).split(|c: char| !c.is_ascii_lowercase() && c != '_');
        for metric in words.filter(|word| word.starts_with("nodegate_")) {
            assert!(!prometheus.series(metric).is_empty(), "{metric}");
        }
    }
}
