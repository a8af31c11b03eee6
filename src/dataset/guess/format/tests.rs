use super::*;
use crate::fuzz::file_with;

fn inspect(name: &str, contents: &[u8]) -> Result<(), Flaw> {
    check(&file_with(contents), name.as_bytes(), contents.len() as u64)
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/fuzz/format/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn a_sample_of_each_format_passes_whole_and_fails_cut_at_any_byte() {
    for name in [
        "model.safetensors",
        "model.gguf",
        "big-endian.gguf",
        "vocabulary.gguf",
        "table.parquet",
        "arrays.npz",
        "nested.zip",
        "zip64.zip",
    ] {
        let whole = sample(name);
        assert_eq!(inspect(name, &whole), Ok(()), "{name}");
        for length in 0..whole.len() {
            assert!(
                inspect(name, &whole[..length]).is_err(),
                "{name} at {length}"
            );
        }
    }
}

#[test]
fn contents_tell_the_format_only_where_the_name_allows_it() {
    let (zip, gguf) = (sample("arrays.npz"), sample("model.gguf"));
    let no_footer = Err(Flaw::NoFooter(Format::Zip));
    assert_eq!(inspect("pytorch_model.bin", &zip[..100]), no_footer);
    assert_eq!(inspect("a.b/MODEL.PT", &zip[..100]), no_footer);
    let short = Err(Flaw::ShorterThanHeader);
    assert_eq!(inspect("v1.2/blob", &gguf[..100]), short);
    for (name, contents) in [
        ("a.zip.001", &zip[..100]),
        ("a.gguf.part1of2", &gguf[..100]),
        ("._model.safetensors", b"\0\x05\x16\x07"),
        ("genes", b"PAR1,chrX,10001\n"),
        ("README", b"GGUF files go here"),
        ("index.html", b"<!DOCTYPE html>"),
        ("__init__.py", b""),
        ("tokens.bin", b"<\0\0\0"),
    ] {
        assert_eq!(inspect(name, contents), Ok(()), "{name}");
    }
}

#[test]
fn a_safetensors_header_may_have_long_metadata_but_not_long_names_or_deep_nesting() {
    let with_header = |header: String| {
        let length = (header.len() as u64).to_le_bytes();
        inspect("a.safetensors", &[&length, header.as_bytes()].concat())
    };
    let (long, deep) = (r#"[\\\""#.repeat(20_000), "[".repeat(100));
    let metadata = format!(r#"{{"__metadata__": {{"notes": "{long}"}}}}"#);
    assert_eq!(with_header(metadata), Ok(()));
    for header in [
        format!(r#"{{"{long}": 1}}"#),
        format!(r#"{{"a": "{long}"}}"#),
        format!(r#"{{"a": {{"{long}": 1}}}}"#),
        format!(r#"{{"__metadata__": {deep}"#),
    ] {
        assert_eq!(with_header(header), Err(Flaw::HeaderPastLimit));
    }
    let with_offsets = |offsets| with_header(format!(r#"{{"a": {{"data_offsets": {offsets}}}}}"#));
    assert_eq!(with_offsets("[0, 0]"), Ok(()));
    for offsets in ["[null, 0]", "[0, 0, 0]", "[0]"] {
        assert_eq!(
            with_offsets(offsets),
            Err(Flaw::BadHeader(Format::Safetensors))
        );
    }
}

#[test]
fn a_gguf_header_with_absurd_counts_is_refused() {
    let whole = sample("model.gguf");
    // The number of tensors, the number of keys, and the first key's length.
    for at in [8, 16, 24] {
        let mut damaged = whole.clone();
        damaged[at..at + 8].fill(0xff);
        assert!(inspect("a.gguf", &damaged).is_err());
    }
}

#[test]
fn an_error_message_or_nothing_is_no_weights_of_any_kind() {
    for name in [
        "a.ckpt",
        "a.onnx",
        "__0_0.distcp",
        "a.onnx.data",
        "a.bin",
        "a.pt",
        "a.tar",
    ] {
        assert_eq!(inspect(name, b""), Err(Flaw::Empty(None)), "{name}");
        for text in [
            "Entry not found",
            "{\"error\":\"Invalid username or password.\"}\n",
        ] {
            assert_eq!(
                inspect(name, text.as_bytes()),
                Err(Flaw::ErrorMessage),
                "{name}"
            );
        }
    }
    assert_eq!(
        inspect("a.onnx", b"Try again later"),
        Err(Flaw::ErrorMessage)
    );
    for (name, contents) in [
        ("a.pkl", &b"(lp0\n."[..]),
        ("a.onnx", b"\x08\x07error"),
        ("a.data", b""),
        ("a.log", b"error"),
    ] {
        assert_eq!(inspect(name, contents), Ok(()), "{name}");
    }
}
