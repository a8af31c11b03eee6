//! Reading Kubernetes manifests, with kubectl's own YAML parser.

use serde_json::Value;

use super::process::{Run, tool};

/// The objects in a stream of YAML documents.
#[track_caller]
pub fn objects_in(yaml: &str) -> Vec<Value> {
    // An empty patch is the one way to have kubectl convert objects with no server to ask.
    let arguments = [
        "patch",
        "--local",
        "--type=merge",
        "--patch={}",
        "--filename=-",
        "--output=json",
    ];
    let json = tool("kubectl")
        .args(arguments)
        .run_with_input(yaml)
        .succeeds()
        .stdout;
    serde_json::Deserializer::from_str(&json)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// A document that is no object, such as a chart's values.
#[track_caller]
pub fn values_in(yaml: &str) -> Value {
    // kubectl reads only what has a kind.
    let mut values = objects_in(&format!("apiVersion: v1\nkind: Values\n{yaml}")).remove(0);
    let fields = values.as_object_mut().unwrap();
    fields.retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    values
}

/// The first object of this kind.
#[track_caller]
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or_else(|| panic!("there is no {kind}"))
}
