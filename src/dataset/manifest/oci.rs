//! An OCI or Ollama image manifest. Its entries are the blobs in the store.

use serde::Deserialize;

use super::Problem;
use super::builder::Listed;
use super::digest::Decoded;
use super::json::Sink;
use crate::dataset::checksum::{Algorithm, Scheme};

/// Layers are kept until the last, since any of them may show whose store it is.
const MAX_LAYERS: usize = 10_000;

#[derive(Deserialize)]
pub struct Descriptor {
    #[serde(rename = "mediaType", default)]
    media_type: String,
    #[serde(default)]
    digest: String,
    size: Option<u64>,
}

struct Blob {
    line: u64,
    size: Option<u64>,
    digest: Decoded,
}

#[derive(Default)]
pub struct Image {
    pub config: Option<Descriptor>,
    blobs: Vec<Blob>,
    is_ollama: bool,
}

impl Image {
    pub fn push(&mut self, blob: Descriptor, sink: &Sink) -> Result<(), Problem> {
        if self.blobs.len() > MAX_LAYERS {
            return Err(sink.refuse(format!("it has more than the limit of {MAX_LAYERS} layers")));
        }
        let (algorithm, hex) = match blob.digest.split_once(':') {
            Some(("sha256", hex)) => (Algorithm::Sha256, hex),
            Some(("sha512", hex)) => (Algorithm::Sha512, hex),
            _ => return Err(sink.refuse("a blob's `digest` is not `sha256:HEX` or `sha512:HEX`")),
        };
        self.is_ollama |= blob.media_type.starts_with("application/vnd.ollama.");
        self.blobs.push(Blob {
            line: sink.line(),
            size: blob.size,
            digest: Decoded::hex(Scheme::Plain(algorithm), hex.as_bytes())
                .map_err(|cause| sink.refuse(cause))?,
        });
        Ok(())
    }

    pub fn finish(mut self, sink: &mut Sink) -> Result<(), Problem> {
        if let Some(config) = self.config.take().filter(|_| !self.blobs.is_empty()) {
            self.push(config, sink)?;
        }
        let separator = if self.is_ollama { '-' } else { '/' };
        self.blobs.iter().try_for_each(|blob| {
            let digest = blob.digest.digest();
            let (algorithm, hex) = (digest.scheme.name(), hex::encode(digest.bytes));
            let path = format!("blobs/{algorithm}{separator}{hex}");
            let listed = Listed {
                path: path.as_bytes(),
                size: blob.size,
                digest: Some(digest),
            };
            sink.builder.add(blob.line, listed)
        })
    }
}
