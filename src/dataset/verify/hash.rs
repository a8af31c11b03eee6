//! Hashes one file from its start, on several cores if its digest is made of pieces.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;

use super::read::{Opened, Reader};
use crate::dataset::flaw::{Finding, Flaw};
use crate::digest::{Digest, Hasher, Pieces, Wanted};
use crate::fs::resources;

/// Each thread at work on pieces, in the whole process, holds a clone. Helpers take only the cores
/// that are left, so many files at once use no more threads than one.
static CORE: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// The finding is about the bytes that were read: the caller decides whether the file is the same.
pub fn hash(opened: Opened, wanted: &Wanted, reader: &mut Reader) -> Finding {
    let size = opened.stat.size;
    let mut mismatch = || {
        let Some(pieces @ Pieces { whole, length }) = Pieces::of(wanted, size) else {
            let mut hashers = wanted.hashers(size).ok_or(Flaw::UnknownPartSize)?;
            reader.feed(opened, 0..size, &mut hashers)?;
            return Ok(wanted.mismatch(hashers));
        };
        let hashes = share_out(size.div_ceil(length), reader, |piece, reader| {
            let start = piece * length;
            let mut hashers = [Hasher::of_piece(whole.scheme, start)];
            reader.feed(opened, start..size.min(start + length), &mut hashers)?;
            let [hasher] = hashers;
            Ok(hasher.finish())
        })?;
        Ok((!pieces.are_matched_by(&hashes)).then_some(whole.scheme))
    };
    match mismatch() {
        Ok(None) => Finding::Whole,
        Ok(Some(scheme)) => Flaw::Mismatch(scheme).into(),
        Err(finding) => finding,
    }
}

/// Hashes each piece, on this thread and on the cores that are free, until one fails.
fn share_out(
    pieces: u64,
    reader: &mut Reader,
    hash: impl Fn(u64, &mut Reader) -> Result<Digest, Finding> + Sync,
) -> Result<Vec<Digest>, Finding> {
    let hashes = Vec::from_iter((0..pieces).map(|_| OnceLock::new()));
    let (next, cores, _own_core) = (AtomicUsize::new(0), resources::threads(), CORE.clone());
    let busy_cores = || Arc::strong_count(&CORE) - 1;
    let hash_next = |reader: &mut Reader| {
        let piece = next.fetch_add(1, Relaxed);
        if let Some(slot) = hashes.get(piece)
            && slot.get_or_init(|| hash(piece as u64, reader)).is_err()
        {
            next.store(hashes.len(), Relaxed);
        }
        next.load(Relaxed) < hashes.len()
    };
    // A helper leaves when another file wants its core.
    let help = |_core: Arc<()>| {
        let mut reader = Reader::default();
        while busy_cores() <= cores && hash_next(&mut reader) {}
    };
    thread::scope(|scope| {
        loop {
            let waiting = hashes.len().saturating_sub(next.load(Relaxed) + 1);
            for _ in 0..waiting.min(cores.saturating_sub(busy_cores())) {
                let helper = thread::Builder::new().name("dataset-hash".into());
                let core = CORE.clone();
                // A thread that cannot be had only makes the work slower.
                let _ = helper.spawn_scoped(scope, || help(core));
            }
            if !hash_next(reader) {
                break;
            }
        }
    });
    let outcome = |hash: OnceLock<_>| hash.into_inner().unwrap_or(Err(Finding::Interrupted));
    hashes.into_iter().map(outcome).collect()
}
