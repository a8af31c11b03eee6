//! What the benchmarks share: the table that they print, and what a process has used.

// Each benchmark uses a part of it.
#![allow(dead_code)]

pub mod table;
pub mod usage;

use std::path::PathBuf;

pub const MIB: u64 = 1 << 20;

pub fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

/// The binary to measure: the static release build that the image holds.
pub fn binary() -> PathBuf {
    let path = std::env::var_os("NODEGATE_BIN").expect("run this with `make bench`");
    std::fs::canonicalize(path).expect("find NODEGATE_BIN")
}
