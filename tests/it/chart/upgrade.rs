//! Upgrades from the released chart, whose values and templates are kept in `released/`.
//!
//! `--reuse-values` also reuses the old chart's defaults, so every newer value is absent.

use super::*;

/// What the release consists of, before and after an upgrade that changes no value.
fn upgrade(values: Value) -> [Vec<Value>; 2] {
    // With the API on, a mutating policy that nobody asked for would be rendered.
    let cluster = mutation::mutating_cluster();
    let name = unique("nodegate");
    [
        ("install", "tests/it/chart/released", values, None),
        (
            "upgrade",
            "manifests/chart",
            json!({}),
            Some("--reuse-values"),
        ),
    ]
    .map(|(verb, chart, values, flag)| {
        let done = helm_on(cluster, verb, &name, chart)
            .args(flag)
            .arg("--output=json")
            .run_with_input(&values.to_string());
        objects_in(text(&done.succeeds().json()["manifest"]))
    })
}

/// Every object's kind and name, with the rights that it grants.
fn grants(objects: &[Value]) -> Vec<Value> {
    let grant = |object: &Value| {
        json!([
            object["kind"],
            object["metadata"]["name"],
            object["rules"],
            object["roleRef"],
            object["subjects"]
        ])
    };
    objects.iter().map(grant).collect()
}

fn validations(objects: &[Value]) -> Vec<&Value> {
    objects
        .iter()
        .flat_map(|object| items(&object["spec"]["validations"]))
        .collect()
}

#[test]
fn an_upgrade_that_reuses_the_values_adds_no_object_and_no_right() {
    let gates = json!({"data": {"nodeSelector": "pool=gpu", "mode": "boot", "checks": [{"file": "/mnt/done"}]}});
    let allow =
        json!({"deleteNode": true, "taints": ["example.com/*"], "addTaints": ["dedicated"]});
    for values in [
        json!({}),
        json!({"dryRun": true, "allow": {"pods": false}}),
        json!({"gates": gates, "hostPaths": ["/mnt"], "readAnyFile": true, "allow": allow}),
    ] {
        let [before, after] = upgrade(values);
        assert_eq!(grants(&after), grants(&before));
        let (old, new) = (pod_spec(&before), pod_spec(&after));
        for field in ["securityContext", "volumes", "hostPID", "hostNetwork"] {
            assert_eq!(new[field], old[field], "{field}");
        }
        for field in ["args", "securityContext"] {
            assert_eq!(
                new["containers"][0][field], old["containers"][0][field],
                "{field}"
            );
        }
        assert_eq!(
            of_kind(&after, "ConfigMap")["data"],
            of_kind(&before, "ConfigMap")["data"]
        );

        // These admit ready labels, and the value `nodegate-auto`. tests/it/admission.rs has their bounds.
        let kept = validations(&after);
        let changed: Vec<_> = validations(&before)
            .into_iter()
            .filter(|rule| !kept.contains(rule))
            .map(|rule| text(&rule["message"]))
            .collect();
        assert_eq!(
            changed,
            [
                "in a Node's metadata, nodegate may change only annotations",
                "nodegate may remove only the taints in the chart's allow.taints",
                "nodegate may add only a gate's own taint and those in the chart's allow.addTaints",
            ]
        );
    }
}
