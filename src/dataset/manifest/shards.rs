//! The `weight_map` of a model's `*.index.json`, which names the shard that holds each tensor.

use super::Problem;
use super::builder::Listed;
use super::json::Sink;

pub const SHAPE: &str = "expected a `weight_map` from tensors to file names";

pub fn is_index_name(file_name: &str) -> bool {
    file_name.to_ascii_lowercase().ends_with(".index.json")
}

pub fn add(_tensor: String, shard: String, sink: &mut Sink) -> Result<(), Problem> {
    sink.builder.mark_as_index();
    sink.add(Listed {
        path: shard.as_bytes(),
        size: None,
        digest: None,
    })
}
