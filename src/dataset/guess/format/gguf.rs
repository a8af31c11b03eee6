//! A GGUF file is its metadata, a table of tensors, and the tensors at the offsets in that table.

use std::fs::File;
use std::io::{BufReader, Read};

use super::safetensors::LONGEST_HEADER;
use crate::dataset::flaw::{Flaw, Format};

const INVALID: Flaw = Flaw::BadHeader(Format::Gguf);
const ALIGNMENT_KEY: &[u8] = b"general.alignment";
const DEFAULT_ALIGNMENT: u64 = 32;
/// The numbers of the value types that need more than a skip.
const UINT32: u32 = 4;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// Arrays may hold arrays, though llama.cpp reads none that do.
const DEEPEST: u32 = 16;

pub fn check(file: &File, size: u64) -> Result<(), Flaw> {
    let mut header = Header {
        file: BufReader::new(file),
        position: 0,
        size,
        big_endian: false,
    };
    match (&header.bytes()?, header.bytes()?) {
        (b"GGUF", [2 | 3, 0, 0, 0]) => {}
        (b"GGUF", [0, 0, 0, 3]) => header.big_endian = true,
        // Another version has another layout, and may well be whole.
        (b"GGUF", [1..=255, 0, 0, 0]) => return Ok(()),
        _ => return Err(INVALID),
    }
    let (tensors, pairs) = (header.u64()?, header.u64()?);
    let alignment = header.metadata(pairs)?;
    let mut end = 0;
    for _ in 0..tensors {
        end = end.max(header.end_of_tensor()?);
    }
    // A file of metadata alone, such as a vocabulary, need not be padded.
    let data = size.saturating_sub(header.position.next_multiple_of(alignment));
    if data < end {
        return Err(Flaw::ShorterThanHeader);
    }
    Ok(())
}

/// Every count in the header is bounded by the bytes that it takes to go through it.
struct Header<'a> {
    file: BufReader<&'a File>,
    position: u64,
    size: u64,
    big_endian: bool,
}

impl Header<'_> {
    /// Gives the alignment of the tensors.
    fn metadata(&mut self, pairs: u64) -> Result<u64, Flaw> {
        let mut alignment = DEFAULT_ALIGNMENT;
        for _ in 0..pairs {
            let is_alignment = match self.u64()? {
                // Most likely the zeros of a file that was given its length before its data.
                0 => return Err(INVALID),
                length if length == ALIGNMENT_KEY.len() as u64 => {
                    self.bytes::<{ ALIGNMENT_KEY.len() }>()? == ALIGNMENT_KEY
                }
                length => self.skip(length).map(|()| false)?,
            };
            match self.u32()? {
                UINT32 if is_alignment => alignment = u64::from(self.u32()?).max(1),
                kind => self.skip_values(kind, 1, 0)?,
            }
        }
        Ok(alignment)
    }

    fn skip_values(&mut self, kind: u32, count: u64, depth: u32) -> Result<(), Flaw> {
        let width = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => return (0..count).try_for_each(|_| self.skip_string()),
            ARRAY if depth < DEEPEST => {
                return (0..count).try_for_each(|_| {
                    let (kind, count) = (self.u32()?, self.u64()?);
                    self.skip_values(kind, count, depth + 1)
                });
            }
            _ => return Err(INVALID),
        };
        self.skip(count.saturating_mul(width))
    }

    /// Reads one row of the table. The result counts from the start of the tensors.
    fn end_of_tensor(&mut self) -> Result<u64, Flaw> {
        self.skip_string()?;
        let mut elements = 1_u64;
        for _ in 0..self.u32()? {
            elements = elements.saturating_mul(self.u64()?);
        }
        let (kind, offset) = (self.u32()?, self.u64()?);
        // A type newer than this table takes at least a bit for each element.
        let (block, bytes) = block_of(kind).unwrap_or((8, 1));
        Ok(offset.saturating_add((elements / block).saturating_mul(bytes)))
    }

    fn advance(&mut self, length: u64) -> Result<(), Flaw> {
        self.position = self.position.saturating_add(length);
        match self.position {
            position if position > self.size => Err(Flaw::ShorterThanHeader),
            position if position > LONGEST_HEADER => Err(Flaw::HeaderPastLimit),
            _ => Ok(()),
        }
    }

    fn skip(&mut self, length: u64) -> Result<(), Flaw> {
        self.advance(length)?;
        Ok(self.file.seek_relative(length as i64)?)
    }

    fn skip_string(&mut self) -> Result<(), Flaw> {
        let length = self.u64()?;
        self.skip(length)
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        if self.big_endian && N <= 8 {
            bytes.reverse();
        }
        Ok(bytes)
    }

    fn u32(&mut self) -> Result<u32, Flaw> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, Flaw> {
        self.bytes().map(u64::from_le_bytes)
    }
}

/// The elements and the bytes in one block of a ggml tensor type.
fn block_of(kind: u32) -> Option<(u64, u64)> {
    Some(match kind {
        24 => (1, 1),          // I8
        1 | 25 | 30 => (1, 2), // F16, I16, BF16
        0 | 26 => (1, 4),      // F32, I32
        27 | 28 => (1, 8),     // I64, F64
        39 => (32, 17),        // MXFP4
        2 | 20 => (32, 18),    // Q4_0, IQ4_NL
        3 => (32, 20),         // Q4_1
        6 => (32, 22),         // Q5_0
        7 => (32, 24),         // Q5_1
        8 => (32, 34),         // Q8_0
        40 => (64, 36),        // NVFP4
        41 => (128, 18),       // Q1_0
        19 => (256, 50),       // IQ1_S
        34 => (256, 54),       // TQ1_0
        29 => (256, 56),       // IQ1_M
        16 | 35 => (256, 66),  // IQ2_XXS, TQ2_0
        17 => (256, 74),       // IQ2_XS
        22 => (256, 82),       // IQ2_S
        10 => (256, 84),       // Q2_K
        18 => (256, 98),       // IQ3_XXS
        11 | 21 => (256, 110), // Q3_K, IQ3_S
        23 => (256, 136),      // IQ4_XS
        12 => (256, 144),      // Q4_K
        13 => (256, 176),      // Q5_K
        14 => (256, 210),      // Q6_K
        15 => (256, 292),      // Q8_K
        _ => return None,
    })
}
