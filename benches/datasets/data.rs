//! Makes the benchmarks' datasets.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::common::{MIB, cores};

pub const MANIFEST: &str = "SHA256SUMS";
pub const LARGE_FILES: u64 = 64;
pub const LARGE_FILE: u64 = 64 * MIB;
const FILES_PER_FOLDER: usize = 1000;

fn line(name: &str, digest: &[u8]) -> String {
    format!("{}  {name}\n", hex::encode(digest))
}

/// Large files, each one random block over and over.
pub struct Large {
    dir: PathBuf,
    block: Vec<u8>,
    pub names: Vec<String>,
}

impl Large {
    /// Writes the manifest only.
    pub fn listed_in(dir: &Path) -> Self {
        let block: Vec<u8> = (0..MIB).map(|_| fastrand::u8(..)).collect();
        let digest = Sha256::digest(block.repeat((LARGE_FILE / MIB) as usize));
        let names: Vec<_> = (0..LARGE_FILES)
            .map(|number| format!("part-{number:02}"))
            .collect();
        fs::write(
            dir.join(MANIFEST),
            names
                .iter()
                .map(|name| line(name, &digest))
                .collect::<String>(),
        )
        .unwrap();
        Self {
            dir: dir.into(),
            block,
            names,
        }
    }

    /// Grows each file under its final name, as curl does. Gives the time of the last byte.
    pub fn download(&self, bytes_per_second: u64) -> Instant {
        let (mut next, mut last_byte) = (Instant::now(), Instant::now());
        for name in &self.names {
            let mut file = File::create(self.dir.join(name)).unwrap();
            for _ in 0..LARGE_FILE / MIB {
                std::thread::sleep(next.saturating_duration_since(Instant::now()));
                // A slow write is not made up for, which would be a burst.
                next = Instant::now().max(next)
                    + Duration::from_secs_f64(MIB as f64 / bytes_per_second as f64);
                file.write_all(&self.block).unwrap();
                last_byte = Instant::now();
            }
        }
        last_byte
    }

    pub fn remove(&self) {
        for path in self
            .names
            .iter()
            .map(|name| self.dir.join(name))
            .filter(|path| path.exists())
        {
            fs::remove_file(path).unwrap();
        }
    }
}

/// Folders of a thousand files each, and their manifest.
pub fn tree(dir: &Path, folders: usize, file_size: usize) {
    let lists = on_every_core(&(0..folders).collect::<Vec<_>>(), |folder| {
        let folder = format!("class-{folder:04}");
        fs::create_dir_all(dir.join(&folder)).unwrap();
        let mut contents: Vec<u8> = (0..file_size).map(|_| fastrand::u8(..)).collect();
        let write = |number| {
            let name = format!("{folder}/sample-{number:06}.bin");
            contents.rotate_left(file_size.min(1));
            fs::write(dir.join(&name), &contents).unwrap();
            line(&name, &Sha256::digest(&contents))
        };
        (0..FILES_PER_FOLDER).map(write).collect::<String>()
    });
    fs::write(dir.join(MANIFEST), lists.concat()).unwrap();
    sync(dir);
}

pub fn list_a_missing_file(dir: &Path) {
    let mut manifest = File::options()
        .append(true)
        .open(dir.join(MANIFEST))
        .unwrap();
    manifest
        .write_all(line("never-arrives", &Sha256::digest([])).as_bytes())
        .unwrap();
}

/// So that writing back does not go on during a measurement.
pub fn sync(dir: &Path) {
    rustix::fs::syncfs(File::open(dir).unwrap()).unwrap();
}

/// Empties the directory's folders side by side, as there may be a million files.
pub fn remove_contents(dir: &Path) {
    let folders_in = |dir: PathBuf| {
        let paths = fs::read_dir(dir)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths.filter(|path| path.is_dir())
    };
    let folders: Vec<_> = folders_in(dir.into()).flat_map(folders_in).collect();
    on_every_core(&folders, |folder| fs::remove_dir_all(folder).unwrap());
}

fn on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores()).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}
