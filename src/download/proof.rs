//! Hashes a file that is on the disk, or is arriving there, as its store did.
//!
//! Pieces come in any order, and most hashes need them in order. So hashing follows the front of
//! the file, and reads from the page cache. No piece has to wait in our own memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use super::error::{OnDisk, Result};
use super::extents::{Extent, Growing};
use super::job::Job;
use super::listing::Object;
use super::stated::{Stated, Witness};
use crate::digest::{Digest, Hasher, Scheme, part_sizes};
use crate::list::receipt::{Proof, Sum};

/// It stays in a core's own cache between being read and being hashed.
const BUFFER: u64 = 256 * 1024;
/// How much a thread reads before it lets another file have its core.
const TURN: u64 = 16 << 20;

/// What some bytes hash to.
#[derive(Clone, Copy)]
pub struct Found {
    /// Empty where no CRC was asked for.
    pub extent: Extent,
    /// In the scheme that was asked for, unless that is the CRC which `extent` has.
    pub digest: Option<Digest>,
}

impl Found {
    pub fn crc(&self) -> Sum {
        Sum::Crc64Nvme(self.extent.crc.to_be_bytes())
    }

    pub fn digest(&self) -> Digest {
        self.digest.unwrap_or_else(|| self.crc().digest())
    }

    pub fn matches(&self, stated: &Stated) -> bool {
        self.digest() == stated.digest
    }

    /// What the receipt says of a file that matches `stated`.
    pub fn evidence(&self, stated: Option<&Stated>) -> (Sum, Proof) {
        let Some(stated) = stated else {
            return (self.crc(), Proof::Size);
        };
        let is_sha256 = stated.scheme() == Scheme::Sha256 && stated.parts == 0;
        let sha256 = stated.bytes().try_into().ok().filter(|_| is_sha256);
        let proof = match stated.by {
            Witness::Receipt(proof) => proof,
            _ => Proof::Checksum,
        };
        (sha256.map_or(self.crc(), Sum::Sha256), proof)
    }
}

/// A file as it came, and what it should be, where that is known.
pub type Arrival = (Found, Option<Stated>);

/// What the proof needs, and a CRC for the receipt.
pub struct Hashing {
    /// Where the next byte belongs in the file.
    pub end: u64,
    crc: Option<Growing>,
    hasher: Option<Hasher>,
}

impl Hashing {
    pub fn new(scheme: Scheme, range: &Range<u64>, with_crc: bool) -> Self {
        let hasher = Hasher::new(scheme, range.end - range.start, None);
        Self {
            end: range.start,
            crc: with_crc.then(|| Growing::at(range.start)),
            hasher: hasher.filter(|_| !with_crc || scheme != Scheme::Crc64Nvme),
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.end += bytes.len() as u64;
        if let Some(crc) = &mut self.crc {
            crc.update(bytes);
        }
        if let Some(hasher) = &mut self.hasher {
            hasher.update(bytes);
        }
    }

    pub fn finish(self) -> Found {
        Found {
            extent: self.crc.map(|crc| crc.extent()).unwrap_or_default(),
            digest: self.hasher.map(Hasher::finish),
        }
    }
}

/// The ranges that a checksum hashes one by one.
type Layout = Vec<Range<u64>>;

pub struct Reader<'a> {
    pub job: &'a Job,
    object: &'a Object,
    file: Arc<File>,
    with_crc: bool,
    /// How many bytes are there, from the file's start.
    pub front: watch::Sender<u64>,
    /// How many have been read.
    pub read: watch::Sender<u64>,
}

impl<'a> Reader<'a> {
    /// For a file that is all there.
    pub fn new(job: &'a Job, object: &'a Object, file: Arc<File>) -> Self {
        Self {
            job,
            object,
            file,
            with_crc: true,
            front: watch::Sender::new(u64::MAX),
            read: watch::Sender::new(0),
        }
    }

    /// For a file that has come as far as `front`. Its pieces have their CRCs already.
    pub fn following(mut self, front: u64) -> Self {
        self.front.send_replace(front);
        self.with_crc = false;
        self
    }

    /// Hashes the file as `stated` was made. `None` if nothing tells how that was.
    pub async fn find(&self, stated: &Stated) -> Result<Option<Found>> {
        let size = self.object.size;
        if stated.parts <= 1 {
            let whole = std::iter::once(0..size).collect();
            return self.hash(stated, whole).await.map(Some);
        }
        // Nearly every upload has parts of one size, so the first tells all.
        let first = self.part_size(1).await?;
        let guesses = match first {
            Some(first) if first > 0 && size.div_ceil(first) == u64::from(stated.parts) => {
                vec![first]
            }
            Some(_) => Vec::new(),
            None => part_sizes(size, stated.parts, None),
        };
        let (mut found, mut tried) = (None, Layout::new());
        for part in guesses {
            let starts = (0..size).step_by(part as usize);
            tried = starts.map(|start| start..size.min(start + part)).collect();
            found = Some(self.hash(stated, tried.clone()).await?);
            if found.is_some_and(|found| found.matches(stated)) {
                return Ok(found);
            }
        }
        if first.is_some()
            && let Some(layout) = self.ask_layout(stated.parts).await?
            && layout != tried
        {
            found = Some(self.hash(stated, layout).await?);
        }
        Ok(found)
    }

    async fn part_size(&self, part: u16) -> Result<Option<u64>> {
        let source = self.job.source()?;
        source.part_size(self.object, part, &self.job.meter).await
    }

    async fn ask_layout(&self, parts: u16) -> Result<Option<Layout>> {
        let sizes = stream::iter(1..=parts).map(|part| self.part_size(part));
        let sizes: Vec<_> = sizes.buffered(8).try_collect().await?;
        let mut end = 0_u64;
        let ranges = sizes.into_iter().map(|size| {
            let start = end;
            end = end.checked_add(size?)?;
            Some(start..end)
        });
        let layout: Option<Layout> = ranges.collect();
        Ok(layout.filter(|_| end == self.object.size))
    }

    async fn hash(&self, stated: &Stated, layout: Layout) -> Result<Found> {
        let scheme = stated.scheme();
        let parts = stream::iter(layout).map(|part| self.range(scheme, part));
        let mut parts = parts.buffered(self.job.cores + 1);
        let (mut extent, mut outer) = (Extent::default(), Hashing::new(scheme, &(0..0), false));
        while let Some(part) = parts.try_next().await? {
            if stated.parts == 0 {
                return Ok(part);
            }
            extent = extent.joined(part.extent);
            outer.update(part.digest().bytes());
        }
        let digest = Some(outer.finish().digest());
        Ok(Found { extent, digest })
    }

    pub async fn range(&self, scheme: Scheme, range: Range<u64>) -> Result<Found> {
        let mut hashing = Hashing::new(scheme, &range, self.with_crc);
        let mut front = self.front.subscribe();
        while hashing.end < range.end {
            let start = hashing.end;
            let there = front.wait_for(|front| *front > start).await.map(|it| *it);
            let end = there.map_or(range.end, |it| it.min(range.end).min(start + TURN));
            let file = self.file.clone();
            let turn = move || {
                let mut buffer = vec![0; BUFFER.min(end - start) as usize];
                for at in (start..end).step_by(BUFFER as usize) {
                    let bytes = &mut buffer[..BUFFER.min(end - at) as usize];
                    file.read_exact_at(bytes, at)?;
                    hashing.update(bytes);
                }
                Ok::<_, std::io::Error>(hashing)
            };
            let outcome = self.job.compute(turn).await;
            hashing = outcome.or_cannot("read", &self.object.path)?;
            self.read.send_modify(|read| *read += end - start);
            self.job.meter.advance(|it| it.bytes_read += end - start);
        }
        Ok(hashing.finish())
    }
}
