//! `image` and `devices`.

use super::cluster::{about, uid};
use super::*;

const SLICES: &str = "/apis/resource.k8s.io/v1/resourceslices";

#[test]
fn an_image_is_found_however_its_name_is_abbreviated() {
    let node = Node::builder().create();
    let digest = format!("sha256:{}", "1f".repeat(32));
    node.patch_status(json!({"images": [
        {"names": [format!("docker.io/library/busybox@{digest}"), "docker.io/library/busybox:latest"]},
        {"names": ["pytorch/pytorch:2.5"]},
        {"names": ["localhost:5000/app:v1"]},
        {"sizeBytes": 1},
    ]}));
    let image = |name: &str| json!({"image": name});
    expect_with(
        &mut about(&node),
        &[
            (image("busybox"), "Pass", "has it"),
            (image("index.docker.io/busybox:latest"), "Pass", ""),
            (image(&format!("busybox:1.36@{digest}")), "Pass", ""),
            (image("docker.io/pytorch/pytorch:2.5"), "Pass", ""),
            (image("localhost:5000/app:v1"), "Pass", ""),
            (image("busybox:1.36"), "Fail", "not among"),
            (image("quay.io/busybox"), "Fail", ""),
            (image("pytorch/pytorch"), "Fail", ""),
            (image("app:v1"), "Fail", ""),
        ],
    );
}

#[test]
fn a_full_list_of_images_is_named_and_a_new_image_releases_the_node() {
    let node = held_by([json!({"image": "small"})]);
    let listed = |name: String| json!({"names": [name]});
    let mut images: Vec<_> = (0..50)
        .map(|index| listed(format!("large{index}:1")))
        .collect();
    node.patch_status(json!({"images": images}));
    let _agent = Agent::on(&node).start();
    node.await_message("gate", "Waiting", "that list is full");
    images[0] = listed("docker.io/library/small:latest".into());
    node.patch_status(json!({"images": images}));
    node.await_reason("gate", "Released");
}

/// Publishes a slice as a driver does. `pool` is its name, generation and number of slices.
fn offer(node: &Node, owner: Value, driver: &str, pool: (&str, u32, u32), devices: u32) {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": owner});
    let devices: Vec<_> = (0..devices)
        .map(|index| json!({"name": format!("d{index}")}))
        .collect();
    node.cluster.create(&json!({
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": unique("slice"), "ownerReferences": [owner]},
        "spec": {
            "driver": driver,
            "nodeName": node.name,
            "pool": {"name": pool.0, "generation": pool.1, "resourceSliceCount": pool.2},
            "devices": devices,
        },
    }));
}

#[test]
fn devices_count_only_in_this_nodes_complete_and_newest_pools() {
    const GPU: &str = "gpu.example.com";
    let node = held_by([json!({"devices": {"driver": GPU, "min": 8}})]);
    let other = Node::builder().create();
    offer(&other, uid(&other), GPU, ("theirs", 1, 1), 8);
    offer(&node, uid(&node), "nic.example.com", ("nics", 1, 1), 8);
    offer(&node, json!("an-earlier-node"), GPU, ("stale", 1, 1), 8);
    let values = json!({"allow": {"devices": true}});
    let agent = Agent::on(&node).values(values).listen().start();
    await_verdict(&agent, "Fail", "no ResourceSlice");
    offer(&node, uid(&node), GPU, ("a", 1, 1), 6);
    await_verdict(&agent, "Fail", "6 of 8 devices");
    offer(&node, uid(&node), GPU, ("a", 2, 2), 4);
    await_verdict(&agent, "Fail", "0 of 8 devices; the pool a has 1 of its 2");
    offer(&node, uid(&node), GPU, ("a", 2, 2), 3);
    await_verdict(&agent, "Fail", "7 of 8 devices");
    expect_with(
        &mut about(&node),
        &[(json!({"devices": GPU}), "Pass", "7 offered")],
    );
    assert!(is_held(&node));
    offer(&node, uid(&node), GPU, ("b", 1, 1), 1);
    node.await_reason("gate", "Released");
}

#[test]
fn devices_name_the_right_or_the_api_that_is_lacking() {
    let node = held_by([json!({"devices": "gpu.example.com"})]);
    let proxy = Proxy::to(cluster());
    let _agent = Agent::on(&node).through(&proxy).start();
    node.await_message("gate", "Invalid", "allow.devices");
    proxy.add(Rule::on(|request| request.path == SLICES).answer(404));
    node.await_message("gate", "Invalid", "newer Kubernetes");
}
