//! A store's listing of a million objects.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use crate::Bench;
use crate::common::MIB;
use crate::common::table::{row, time};
use crate::data::{self, BY_MANIFEST};

const EMPTY_MD5: &str = "d41d8cd98f00b204e9800998ecf8427e";
const PREFIX: &str = "sets/imagenet/v2/";

pub fn a_million_objects(bench: &Bench, dir: &Path) {
    // How long it takes to pass, and the most memory that it had by then.
    let measure = |dir: &Path, fields: &str| {
        let once = |_| {
            let began = Instant::now();
            let waiting = bench.nodegate.wait(dir, fields);
            let took = waiting.until("Pass") - began;
            (took, waiting.usage().peak_resident())
        };
        (0..3).map(once).min().unwrap()
    };
    let thousands = bench.scaled(1000).max(2);
    let [(_, program), (took, memory)] = [("one", 1), ("all", thousands)].map(|(name, folders)| {
        let dir = dir.join(name);
        data::tree(&dir, folders, 0);
        list_as_the_aws_cli_does(&dir);
        measure(&dir, "manifest: listing.json")
    });
    let (by_checksum_list, _) = measure(&dir.join("all"), BY_MANIFEST);
    let bytes_each = memory.saturating_sub(program) / ((thousands - 1) * 1000);
    let slower = took.div_duration_f64(by_checksum_list);
    row(
        "an S3 listing of 1,000,000 objects",
        &format!("{}, {} MiB", time(took), memory / MIB),
        &format!("as a checksum list: {}", time(by_checksum_list)),
        &format!("{bytes_each} bytes an entry, {slower:.1}x the time"),
        "under 200 bytes",
        bytes_each < 200,
    );
}

/// Lists the files of the checksum list, which are empty. `Prefix` comes last, as the CLI has it.
fn list_as_the_aws_cli_does(dir: &Path) {
    let mut listing = BufWriter::new(File::create(dir.join("listing.json")).unwrap());
    let mut before = "{\"Contents\": [";
    let checksums = std::fs::read_to_string(dir.join(data::MANIFEST)).unwrap();
    for (_, name) in checksums.lines().filter_map(|line| line.split_once("  ")) {
        let object = json!({
            "Key": format!("{PREFIX}{name}"),
            "LastModified": "2026-01-01T00:00:00+00:00",
            "ETag": format!("\"{EMPTY_MD5}\""),
            "Size": 0,
            "StorageClass": "STANDARD",
        });
        write!(listing, "{before}\n{object:#}").unwrap();
        before = ",";
    }
    writeln!(listing, "],\n\"Prefix\": \"{PREFIX}\"}}").unwrap();
    listing.flush().unwrap();
}
