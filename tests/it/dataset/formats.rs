//! The format checks: what a file's own name and contents say about it.

use super::fixture::*;
use crate::support::*;

#[test]
fn a_huge_safetensors_header_is_refused_within_little_memory() {
    let data = Data::new();
    let fields = index(&data, &["a.safetensors"]);
    let huge = 99_000_000;
    for (start, filler, end) in [
        (r#"{""#, "k", r#"": {"data_offsets": [0, 0]}}"#),
        (r#"{"a": ""#, "v", r#""}"#),
        (r#"{"__metadata__": "#, "[", ""),
    ] {
        let header = [start, &filler.repeat(huge), end].concat();
        let length = (header.len() as u64).to_le_bytes();
        data.write("a.safetensors", [&length, header.as_bytes()].concat());
        let mut limited = std::process::Command::new("sh");
        limited
            .args(["-c", r#"ulimit -d 65536 && exec "$@""#, "sh"])
            .arg(nodegate().get_program());
        data.check_with(limited, &fields)
            .exits(1)
            .says("a.safetensors has a header too large");
    }
}
