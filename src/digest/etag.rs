//! S3's multipart ETag. It gives the number of parts but not their size, which must be guessed.

use fast_md5::Md5;

const MIB: u64 = 1 << 20;
/// S3's limit, to which uploaders fit a large file by making its parts larger.
const MOST_PARTS: u64 = 10_000;
/// Uploaders' defaults and the round sizes that people set. Every power of two from 8 MiB up is
/// tried as well, since the AWS CLI starts there and doubles.
const COMMON_MIB: [u64; 8] = [5, 10, 15, 20, 25, 50, 100, 500];
/// The S3 console's: its largest upload, 160 GiB, in the most parts.
const CONSOLE: u64 = (160 * 1024 * MIB).div_ceil(MOST_PARTS);

/// The part sizes to try: those that cut `size` bytes into `parts` parts.
///
/// A `chosen` size that does not fit is passed over, as uploaders do for very large files.
/// A wrong guess can only fail to match.
pub fn part_sizes(size: u64, parts: u16, chosen: Option<u64>) -> Vec<u64> {
    let parts = u64::from(parts);
    if parts == 1 {
        return vec![size.max(1)];
    }
    let fits = |part: &u64| *part > 0 && size.div_ceil(*part) == parts;
    if let Some(chosen) = chosen.filter(fits) {
        return vec![chosen];
    }
    let doubled = (3..=12).map(|power| MIB << power);
    let stretched = Some(size / MOST_PARTS + 1).filter(|_| size >= 5 * MIB * MOST_PARTS);
    let likely = doubled.chain(COMMON_MIB.map(|mib| mib * MIB));
    let mut sizes: Vec<_> = likely.chain(stretched).filter(fits).collect();
    if sizes.is_empty() {
        let whole_mib = size.div_ceil(parts.max(1)).checked_next_multiple_of(MIB);
        sizes.extend(whole_mib.filter(fits));
    }
    // Added last, so that it does not displace the guess above.
    sizes.extend(Some(CONSOLE).filter(fits));
    sizes
}

/// An ETag being computed for one part size.
pub struct Multipart {
    part_size: u64,
    /// How much of the current part has been hashed.
    filled: u64,
    part: Md5,
    digests: Md5,
}

impl Multipart {
    pub fn new(part_size: u64) -> Self {
        Self {
            part_size,
            filled: 0,
            part: Md5::new(),
            digests: Md5::new(),
        }
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.filled == self.part_size {
                let part = std::mem::replace(&mut self.part, Md5::new());
                self.digests.update(&part.finalize());
                self.filled = 0;
            }
            let length = (self.part_size - self.filled).min(bytes.len() as u64);
            let (piece, rest) = bytes.split_at(length as usize);
            self.part.update(piece);
            self.filled += length;
            bytes = rest;
        }
    }

    pub fn finish(mut self) -> [u8; 16] {
        self.digests.update(&self.part.finalize());
        self.digests.finalize()
    }
}
