//! The images that a Node reports.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;

use crate::gate::image::ImageName;

/// Keeps a hash of each name, because the names would be the largest part of a Node.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Option<Vec<Listed>>")]
pub struct Images {
    pub count: usize,
    hashes: Vec<u64>,
}

#[derive(Deserialize)]
struct Listed {
    names: Option<Vec<String>>,
}

impl Images {
    pub fn contains(&self, name: &ImageName) -> bool {
        self.hashes.contains(&hash(name))
    }
}

impl From<Option<Vec<Listed>>> for Images {
    fn from(images: Option<Vec<Listed>>) -> Self {
        let images = images.unwrap_or_default();
        let names = images.iter().flat_map(|image| image.names.iter().flatten());
        Self {
            count: images.len(),
            hashes: names.map(|name| hash(&ImageName::new(name))).collect(),
        }
    }
}

fn hash(name: &ImageName) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}
