//! Reads the gates file, and reads it again when it changes.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use tokio::sync::{Notify, watch};

use crate::fs::threads;
use crate::fs::watch::{Change, Watch};
use crate::gate::file::GatesFile;
use crate::gate::limits::FILE_BYTES;
use crate::gate::{Problem, text};
use crate::human;

/// Finds the changes that inotify cannot see: to a link's target, or on a network filesystem.
const POLL: Duration = Duration::from_secs(10);
/// Half of a file that is being written in place can be a valid gate with fewer checks.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub struct Loaded {
    pub last_good: GatesFile,
    /// Why the file cannot be read now.
    pub problem: Option<String>,
}

/// Device, inode, size and ctime: what tells that the file is unchanged without reading it.
type Identity = (u64, u64, u64, i64, i64);

/// Returns once the file has been read for the first time.
pub async fn follow(path: Option<PathBuf>, hangups: Arc<Notify>) -> watch::Receiver<Arc<Loaded>> {
    let (sender, mut receiver) = watch::channel(Arc::default());
    if let Some(path) = path {
        tokio::spawn(reload_for_ever(path, sender, hangups));
        let _ = receiver.changed().await;
    }
    receiver
}

async fn reload_for_ever(path: PathBuf, sender: watch::Sender<Arc<Loaded>>, hangups: Arc<Notify>) {
    let changed = Arc::new(Notify::new());
    let _watch = watch_directory(&path, changed.clone());
    let mut known = None;
    loop {
        let reading = path.clone();
        if let Ok(Some((identity, read))) = threads::run("gates file".into(), move |_| {
            read_if_changed(&reading, known)
        })
        .await
        {
            // A failure may pass with no change to the file, as when descriptors ran out.
            known = identity.filter(|_| read.is_ok());
            publish(&path, read, &sender);
        }
        tokio::select! {
            () = hangups.notified() => known = None,
            () = tokio::time::sleep(POLL) => {}
            // Changes come in bursts, which are read once.
            () = changed.notified() => tokio::time::sleep(SETTLE / 4).await,
        }
    }
}

/// A ConfigMap changes by swapping a link beside the file, so the file's own inode tells nothing.
fn watch_directory(path: &Path, changed: Arc<Notify>) -> Option<Watch> {
    let path = std::path::absolute(path).ok()?;
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let directory = rustix::fs::open(path.parent()?, flags, Mode::empty()).ok()?;
    Watch::new(directory, Change::ENTRIES, move |_| changed.notify_one()).ok()
}

fn read_if_changed(
    path: &Path,
    known: Option<Identity>,
) -> Option<(Option<Identity>, Result<GatesFile, Problem>)> {
    let identify = || {
        path.metadata().ok().map(|file| {
            (
                file.dev(),
                file.ino(),
                file.size(),
                file.ctime(),
                file.ctime_nsec(),
            )
        })
    };
    loop {
        let identity = identify();
        if known.is_some() && known == identity {
            return None;
        }
        let read = read(path);
        let age = path
            .metadata()
            .and_then(|file| file.modified())
            .ok()
            .and_then(|at| SystemTime::now().duration_since(at).ok());
        std::thread::sleep(SETTLE.saturating_sub(age.unwrap_or_default()));
        if identify() == identity {
            return Some((identity, read));
        }
    }
}

fn read(path: &Path) -> Result<GatesFile, Problem> {
    let read = || -> std::io::Result<Vec<u8>> {
        // A FIFO would otherwise block for ever.
        let file = std::fs::File::from(rustix::fs::open(
            path,
            OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        let mut bytes = Vec::new();
        file.take(text::most_encoded_bytes(FILE_BYTES))
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let bytes = read().map_err(|error| Problem::general(human::cause(&error)))?;
    GatesFile::parse(&text::decode_within(&bytes, FILE_BYTES)?)
}

fn publish(path: &Path, read: Result<GatesFile, Problem>, sender: &watch::Sender<Arc<Loaded>>) {
    let path = path.display();
    let loaded = match read {
        Ok(file) => {
            let (gates, pause_timeouts) = (file.gates.len(), file.pause_timeouts);
            tracing::info!(%path, gates, pause_timeouts, "read the gates file");
            Loaded {
                last_good: file,
                problem: None,
            }
        }
        Err(problem) => {
            let (before, problem) = (sender.borrow(), format!("{path}: {problem}"));
            if before.problem.as_ref() == Some(&problem) {
                return;
            }
            tracing::error!("cannot read the gates file, so every taint is held: {problem}");
            Loaded {
                last_good: before.last_good.clone(),
                problem: Some(problem),
            }
        }
    };
    sender.send_replace(Arc::new(loaded));
}
