//! An OCI or Ollama image manifest. Its entries are the blobs in a store, or what `oras pull` saves.

use serde_json::Value;

use super::objects::parse_size;
use crate::digest::{Digest, Scheme};
use crate::list::builder::{Builder, Entry};
use crate::list::path::{MAX_LINE, TOO_LONG};
use crate::list::problem::Problem;

/// Layers are kept until the last, since any of them may show whose store it is.
const MAX_LAYERS: usize = 10_000;
const UNPACKED: &str = "a layer is a folder that `oras pull` unpacks, so its digest proves nothing; \
    download with `oras cp --to-oci-layout`, or use a checksum list";

struct Blob {
    size: Option<u64>,
    digest: Digest,
    title: Option<String>,
    is_folder: bool,
}

#[derive(Default)]
pub struct Image {
    pub config: Option<Value>,
    blobs: Vec<Blob>,
    is_ollama: bool,
}

impl Image {
    pub fn add_layer(&mut self, layer: Value) -> Result<(), Problem> {
        if self.blobs.len() == MAX_LAYERS {
            return Err(format!("it has more than the limit of {MAX_LAYERS} layers").into());
        }
        self.push(layer)
    }

    fn push(&mut self, blob: Value) -> Result<(), Problem> {
        let (algorithm, hex) = match blob["digest"].as_str().and_then(|it| it.split_once(':')) {
            Some(("sha256", hex)) => (Scheme::Sha256, hex),
            Some(("sha512", hex)) => (Scheme::Sha512, hex),
            _ => return Err("a blob's `digest` is not `sha256:HEX` or `sha512:HEX`".into()),
        };
        let (media_type, annotations) = (blob["mediaType"].as_str(), &blob["annotations"]);
        self.is_ollama |= media_type.is_some_and(|it| it.starts_with("application/vnd.ollama."));
        let title = annotations["org.opencontainers.image.title"].as_str();
        if title.is_some_and(|title| title.len() > MAX_LINE) {
            return Err(TOO_LONG.into());
        }
        self.blobs.push(Blob {
            size: parse_size(&blob["size"])?,
            digest: Digest::hex(algorithm, hex.as_bytes())?,
            title: title.map(Into::into),
            is_folder: annotations["io.deis.oras.content.unpack"] == "true",
        });
        Ok(())
    }

    pub fn finish(mut self, builder: &mut Builder) -> Result<(), Problem> {
        if let Some(config) = self.config.take().filter(|_| !self.blobs.is_empty()) {
            self.push(config)?;
        }
        let separator = if self.is_ollama { "-" } else { "/" };
        let in_store = |blob: &Blob| format!("blobs/{}", blob.digest).replace(':', separator);
        // `oras pull` saves the blobs that have a title under it, and no others.
        let titled = self.blobs.iter().find(|blob| blob.title.is_some());
        let is_pulled = titled.filter(|_| !self.is_ollama).is_some_and(|blob| {
            let mut signs_of_a_store = ["oci-layout".into(), in_store(blob)].into_iter();
            !signs_of_a_store.any(|sign| builder.spellings.is_there(sign.as_bytes()))
        });
        for blob in &self.blobs {
            let path = match &blob.title {
                _ if !is_pulled => in_store(blob),
                Some(title) if !blob.is_folder => title.clone(),
                Some(title) if builder.options.choice.reaches_into(&format!("{title}/")) => {
                    return Err(UNPACKED.into());
                }
                _ => continue,
            };
            builder.add(Entry::new(path.as_bytes(), blob.size, Some(blob.digest)))?;
        }
        Ok(())
    }
}
