//! The Hugging Face Hub.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use http::Method;
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use url::Url;

use super::client::{Client, document, variable};
use super::reply::with_range;
use crate::digest::{Digest, Scheme};
use crate::download::error::{Error, Result};
use crate::download::listing::{Listing, Object};
use crate::download::meter::Meter;
use crate::download::retry::persist;
use crate::download::stated::{Stated, Witness, text};
use crate::fs::lock;
use crate::gate::address::Repository;

/// Several times the files that are fetched at once.
const MOST_LOCATIONS: usize = 1024;

pub struct Hub {
    repository: Repository,
    endpoint: Url,
    token: Option<String>,
    client: Client,
    commit: Mutex<String>,
    locations: Mutex<HashMap<Url, Arc<Location>>>,
}

/// Where the Hub redirects a large file. All its pieces share that, as the Hub limits how often it is asked.
#[derive(Default)]
struct Location {
    url: OnceCell<Url>,
    has_served: AtomicBool,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct Item {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    oid: String,
}

impl Hub {
    /// Files are fetched from `commit` until it is listed.
    pub fn new(
        repository: &Repository,
        commit: &str,
        anonymous: bool,
        client: Client,
    ) -> Result<Self> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let endpoint = Url::parse(&endpoint).ok().filter(Url::has_host);
        let invalid = || Error::Failed("write HF_ENDPOINT like `https://HOST`".into());
        Ok(Self {
            repository: repository.clone(),
            endpoint: endpoint.ok_or_else(invalid)?,
            token: variable("HF_TOKEN").filter(|_| !anonymous),
            client,
            commit: Mutex::new(commit.to_owned()),
            locations: Mutex::default(),
        })
    }

    pub fn identity(&self) -> String {
        let token = match self.token {
            Some(_) => "HF_TOKEN",
            None => "no token; set HF_TOKEN",
        };
        format!("{token}. The repository may be private, gated or misspelled")
    }

    /// Returns the commit.
    pub async fn list(&self, listing: &mut Listing, meter: &Meter) -> Result<String> {
        let mut url = self.api("revision", &self.repository.revision);
        // Without this, the answer lists every file too.
        url.set_query(Some("expand=sha"));
        let (Revision { sha }, _) = persist(meter, || self.json(&url)).await?;
        let mut url = self.api("tree", &sha);
        url.set_query(Some("recursive=true"));
        loop {
            let (items, next): (Vec<Item>, _) = persist(meter, || self.json(&url)).await?;
            for item in items.into_iter().filter(|item| item.r#type == "file") {
                listing.offer(item.into())?;
            }
            match next {
                Some(next) if next == url => {
                    return Err(Error::Failed("the Hub's listing has no end".into()));
                }
                Some(next) => url = next,
                None => break,
            }
        }
        lock(&self.commit).clone_from(&sha);
        Ok(sha)
    }

    pub async fn get(&self, object: &Object, range: Option<Range<u64>>) -> Result<Response> {
        let commit = lock(&self.commit).clone();
        let kind = self.repository.is_dataset.then_some("datasets");
        let repository = kind.into_iter().chain(self.repository.name.split('/'));
        let file = ["resolve", &commit].into_iter();
        let url = self.url(repository.chain(file).chain(object.path.split('/')));
        if range.is_none() {
            return self.client.follow(self.request(Method::GET, &url)).await;
        }
        let location = self.location(&url);
        // Asked with no range, so that the address is good for any.
        let ask = || async {
            let reply = self.client.follow(self.request(Method::HEAD, &url)).await?;
            Ok::<_, Error>(reply.url().clone())
        };
        let request = self.request(Method::GET, location.url.get_or_try_init(ask).await?);
        let reply = self.client.follow(with_range(request, range)).await;
        if reply.is_ok() {
            location.has_served.store(true, Relaxed);
        } else if matches!(reply, Err(Error::Refused(_))) && location.has_served.load(Relaxed) {
            lock(&self.locations).retain(|_, other| !Arc::ptr_eq(other, &location));
            return Err(Error::passing("a signed address has expired"));
        }
        reply
    }

    fn location(&self, url: &Url) -> Arc<Location> {
        let mut locations = lock(&self.locations);
        if locations.len() == MOST_LOCATIONS {
            locations.clear();
        }
        locations.entry(url.clone()).or_default().clone()
    }

    /// A document, and the address of its next page.
    async fn json<T: DeserializeOwned>(&self, url: &Url) -> Result<(T, Option<Url>)> {
        let reply = self.client.follow(self.request(Method::GET, url)).await?;
        let mut links = text(reply.headers(), "link").unwrap_or_default().split('<');
        let next = links.find(|link| link.contains("rel=\"next\""));
        let next = next.and_then(|link| url.join(link.split('>').next()?).ok());
        let value = serde_json::from_slice(&document(reply).await?).map_err(|_| {
            Error::Unreachable("the answer is not one of the Hub's; check HF_ENDPOINT".into())
        })?;
        Ok((value, next))
    }

    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method, url.clone());
        match &self.token {
            Some(token) if url.origin() == self.endpoint.origin() => request.bearer_auth(token),
            _ => request,
        }
    }

    fn api(&self, call: &str, revision: &str) -> Url {
        let kind = match self.repository.is_dataset {
            true => "datasets",
            false => "models",
        };
        let name = self.repository.name.split('/');
        self.url(
            ["api", kind]
                .into_iter()
                .chain(name)
                .chain([call, revision]),
        )
    }

    fn url<'a>(&self, segments: impl Iterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }
}

impl From<Item> for Object {
    fn from(item: Item) -> Self {
        let digest = match &item.lfs {
            Some(large) => Digest::hex(Scheme::Sha256, large.oid.as_bytes()),
            None => Digest::git_blob(item.oid.as_bytes()),
        };
        let stated = digest.ok().map(|it| Stated::new(it, Witness::Store));
        Self {
            path: item.path.into(),
            size: item.size,
            version: item.oid.into(),
            stated: stated.map(Box::new),
        }
    }
}
