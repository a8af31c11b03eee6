//! A container cannot start if the runtime must make a mount point inside a read-only host path.

use std::path::Path;

use super::*;

const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn pod_with(host_paths: &[&str]) -> Value {
    let objects = render(json!({"hostPaths": host_paths}), &[]);
    try_pod(cluster(), "default", &objects).succeeds()["spec"].take()
}

fn host_paths(pod: &Value) -> Vec<&str> {
    items(&pod["volumes"])
        .iter()
        .filter_map(|volume| volume["hostPath"]["path"].as_str())
        .collect()
}

#[test]
fn the_termination_log_and_the_gates_are_outside_every_host_path() {
    for path in [
        "/dev",
        "/dev/",
        "/etc",
        "/etc/nodegate",
        "/etc/nodegate/markers",
    ] {
        let pod = pod_with(&[path]);
        let container = &pod["containers"][0];
        let gates = text(&container["volumeMounts"][0]["mountPath"]);
        assert_eq!(container["args"][1], format!("--gates={gates}/gates.yaml"));
        assert_eq!(host_paths(&pod), [path]);
        for own in [gates, text(&container["terminationMessagePath"])] {
            let nested = Path::new(own).starts_with(path) || Path::new(path).starts_with(own);
            assert!(!nested, "{own} and {path}");
        }
    }
}

#[test]
fn the_kubelet_makes_the_tokens_mount_point_only_where_a_host_path_covers_it() {
    for (paths, covered) in [
        (&["/var/run"][..], true),
        (&["/var/run/secrets/"], true),
        (&["/var", "/run"], true),
        (&["/var"], false),
        (&["/run", "/var/lib", "/var/run/nvidia", "/var/ru"], false),
    ] {
        assert_eq!(
            host_paths(&pod_with(paths)).contains(&TOKEN),
            covered,
            "{paths:?}"
        );
    }
}

#[test]
fn a_path_inside_proc_is_allowed_without_a_mount() {
    let pod = pod_with(&["/proc/driver/nvidia", "/processed"]);
    assert_eq!(host_paths(&pod), ["/processed"]);
    assert!(
        items(&pod["containers"][0]["args"]).contains(&json!("--allow-path=/proc/driver/nvidia"))
    );
}

#[test]
fn a_path_that_would_hide_the_agents_binary_or_token_is_refused() {
    for path in ["/nodegate", "/nodegate/data", TOKEN] {
        helm(&json!({"hostPaths": [path]}), &[])
            .exits(1)
            .says("hostPaths");
    }
    assert_eq!(
        host_paths(&pod_with(&["/nodegate-data"])),
        ["/nodegate-data"]
    );
}
