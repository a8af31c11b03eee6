//! What must hold for any input to the parsers of untrusted text.
//!
//! `scripts/fuzz` searches for an input that breaks it. The tests replay the inputs under `fuzz/`,
//! so whatever a search finds belongs there.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use crate::dataset::flaw::Flaw;
use crate::dataset::guess::format;
use crate::gate::file::GatesFile;
use crate::gate::limits::FILE_BYTES;
use crate::gate::sources::{self, Sources};
use crate::gate::{Allow, Variables, parse, text};
use crate::list::{Choice, List, Options, Spellings};
use crate::model::state::{self, State};
use crate::model::{Action, Facts, Node};
use crate::plan::{Inputs, Now, plan};
use crate::validate;

/// Its name, and what it does with an input.
type Target = (&'static str, fn(&[u8]));

const TARGETS: [Target; 4] = [
    ("gate", gate),
    ("state", state),
    ("manifest", manifest),
    ("format", format),
];
const PREFIX: &str = "gates";

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static CHOSEN: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());
    TARGETS.iter().find(|(name, _)| *name == *CHOSEN).unwrap().1(input);
});

fn gate(input: &[u8]) {
    let Ok(text) = text::decode_within(input, FILE_BYTES) else {
        return;
    };
    if let Ok(gate) = parse::from_text("a", &text, &Variables::placeholders()) {
        assert!(gate.kinds().count() >= gate.checks.len().max(1));
    }
    validate::validate(&text, "input.yaml", PREFIX);
    holds_with_no_verdicts(&GatesFile::parse(&text).unwrap_or_default(), &text, "");
}

fn state(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some(state) = State::parse(&text)
        && let Some(stored) = state.to_annotation()
    {
        assert_eq!(State::parse(&stored), Some(state));
    }
    let gate = "{checks: [file: /a], mode: boot, timeout: 1h, onTimeout: release}";
    holds_with_no_verdicts(&GatesFile::default(), gate, &text);
}

fn manifest(input: &[u8]) {
    for (file_name, is_narrow) in [
        ("SUMS", false),
        ("B3SUMS", true),
        ("a.sha256", false),
        ("manifest-md5.txt", false),
        ("model.index.json", false),
    ] {
        let mut options = Options {
            file_name,
            dataset_paths: &["/data".into()],
            own_paths: &[file_name.into()],
            max_entries: Some(100),
            ..Options::default()
        };
        if is_narrow {
            options.choice = Choice::new(&["*a*".into()], &["d/".into()]).unwrap();
            options.strip_prefix = Some("v2");
        }
        let Ok(manifest) = List::read(input, &options, &mut Spellings::default()) else {
            continue;
        };
        assert!((1..=100).contains(&manifest.len()));
        for index in 0..manifest.len() {
            let mut parts = manifest.path(index).split(|byte| *byte == b'/');
            assert!(!parts.any(|part| matches!(part, b"" | b"." | b"..") || part.contains(&0)));
            assert_eq!(manifest.find(manifest.path(index)), Some(index));
            let mut digests = manifest.expected(index).digests();
            assert!(digests.all(|digest| digest.bytes().len() == digest.scheme.digest_len()));
        }
    }
}

/// One that is only in memory.
pub fn file_with(contents: &[u8]) -> File {
    let flags = rustix::fs::MemfdFlags::CLOEXEC;
    let file = File::from(rustix::fs::memfd_create("input", flags).unwrap());
    file.write_all_at(contents, 0).unwrap();
    file
}

fn format(input: &[u8]) {
    let check = |name: &str, bytes: &[u8]| {
        format::check(&file_with(bytes), name.as_bytes(), bytes.len() as u64)
    };
    for name in [
        "a.safetensors",
        "a.gguf",
        "a.parquet",
        "a.zip",
        "a.bin",
        "a",
    ] {
        // Memory can always be read, so this would be a bad offset blamed on the disk.
        assert!(!matches!(check(name, input), Err(Flaw::Unreadable(_))));
    }
    if check("a.safetensors", input).is_ok() {
        assert!(check("a.safetensors", &input[..input.len() - 1]).is_err());
    }
}

/// Whatever is declared or stored, no taint comes off before a check has been attempted.
fn holds_with_no_verdicts(file: &GatesFile, gate: &str, state: &str) {
    let taint = |key: &str| json!({"key": key, "effect": "NoSchedule"});
    let node = json!({
        "metadata": {"name": "n", "annotations": {format!("{PREFIX}/a"): gate, format!("{PREFIX}/b"): gate, state::ANNOTATION: state}},
        "spec": {"taints": [taint("startup-taint.cluster-autoscaler.kubernetes.io/a"), taint("theirs")]},
        "status": {"nodeInfo": {"bootID": "now"}},
    });
    let node: Arc<Node> = Arc::new(serde_json::from_value(node).unwrap());
    let sources = Sources {
        file,
        file_problem: None,
        annotation_prefix: PREFIX,
        annotations: &node.metadata.annotations,
        labels: &node.metadata.labels,
    };
    let (allow, began) = (Allow::default(), Instant::now());
    let inputs = Inputs {
        kernel_boot: None,
        task_namespace: None,
        dry_run: false,
        gates: &sources::resolve(&sources, &Variables::placeholders(), &allow),
        facts: &Facts {
            node: Some(node.clone()),
            in_touch: Ok(began),
            ..Facts::unknown(began)
        },
        verdicts: &Default::default(),
        allow: &allow,
    };
    let mut history = Default::default();
    for seconds in [0, 100_000] {
        let now = Now {
            instant: began + std::time::Duration::from_secs(seconds),
            wall: jiff::Timestamp::from_second(1_800_000_000 + seconds as i64).unwrap(),
        };
        if let Some(Action::PatchNode(patch)) = plan(inputs, &mut history, now).action {
            assert!(
                patch
                    .taints
                    .is_none_or(|taints| taints.starts_with(&node.spec.taints))
            );
        }
    }
}

#[test]
fn every_kept_input_is_handled() {
    for (name, target) in TARGETS {
        let inputs = std::fs::read_dir(format!("{}/fuzz/{name}", env!("CARGO_MANIFEST_DIR")));
        let paths: Vec<_> = inputs.unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!paths.is_empty());
        for path in paths {
            println!("{}", path.display());
            target(&std::fs::read(path).unwrap());
        }
    }
}
