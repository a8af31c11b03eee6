//! Names of container images.

use std::fmt;

use super::problem::quoted;

const DOCKER_HUB: &str = "docker.io";

/// An image's name in full, so that all ways to abbreviate it compare equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageName(String);

impl ImageName {
    /// Fills in what a container runtime would: the registry, `library/` and the tag. Beside a
    /// digest, the tag is left out, because the runtime pulls by the digest alone.
    pub fn new(name: &str) -> Self {
        let (registry, repository, version) = parts(name);
        let official = registry == DOCKER_HUB && !repository.contains('/');
        let library = if official { "library/" } else { "" };
        Self(format!("{registry}/{library}{repository}{version}"))
    }

    /// As `new`, but refuses a name that no image can have.
    pub fn parse(name: &str) -> Result<Self, String> {
        let (_, repository, version) = parts(name);
        let is_component = |part: &str| {
            let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-');
            !part.is_empty() && part.chars().all(allowed)
        };
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
        let has_version = match version.strip_prefix('@') {
            Some(digest) => digest
                .split_once(':')
                .is_some_and(|(_, hex)| hex.len() >= 32),
            None => is_component(&version[1..].to_ascii_lowercase()),
        };
        if has_version && repository.split('/').all(is_component) && name.chars().all(allowed) {
            return Ok(Self::new(name));
        }
        Err(format!(
            "{} is not an image's name; write it as in a pod's spec, like `ghcr.io/org/app:1.2`",
            quoted(name)
        ))
    }
}

/// The registry, the repository, and `:TAG` or `@DIGEST`.
fn parts(name: &str) -> (&str, &str, &str) {
    let (name, digest) = name.split_at(name.find('@').unwrap_or(name.len()));
    let (registry, rest) = match name.split_once('/') {
        Some(("index.docker.io", rest)) => (DOCKER_HUB, rest),
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
        _ => (DOCKER_HUB, name),
    };
    let (repository, tag) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
    let version = [digest, tag].into_iter().find(|given| !given.is_empty());
    (registry, repository, version.unwrap_or(":latest"))
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
