//! Where a download comes from. No message here repeats an address, which may hold a secret.

use std::fmt;

use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use url::Url;

const FORMS: &str = "write it like `hf://ORG/NAME`, `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX`, \
                     `az://CONTAINER/PREFIX` or `https://HOST/FILE`";
/// The parameters of signed addresses, which differ each time for the same file.
const SIGNATURE: [&str; 7] = [
    "awsaccesskeyid",
    "expires",
    "googleaccessid",
    "key-pair-id",
    "policy",
    "sig",
    "signature",
];

/// `Display` and `Debug` give it with no query string, user, password or last `/`.
/// That form parses to an address that shows the same.
#[derive(Clone, PartialEq)]
pub struct Address {
    shown: String,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Hub(Repository),
    Bucket(Bucket),
    /// One file, and the name that it is saved under.
    Web {
        url: Url,
        name: String,
    },
}

#[derive(Clone, PartialEq)]
pub struct Repository {
    pub is_dataset: bool,
    /// `ORG/NAME`
    pub name: String,
    pub revision: String,
}

#[derive(Clone, PartialEq)]
pub struct Bucket {
    pub cloud: Cloud,
    pub name: String,
    /// With no `/` at its end. Empty for the whole bucket.
    pub prefix: String,
}

#[derive(Clone, PartialEq)]
pub enum Cloud {
    S3,
    Google,
    Azure {
        /// `ACCOUNT.blob.core.windows.net`, where the address names the account.
        host: Option<String>,
        sas: Option<String>,
    },
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else {
            return Err(format!("this is not an address; {FORMS}"));
        };
        if text.contains(char::is_control) {
            return Err("the address has a control character in it".into());
        }
        let scheme = scheme.to_ascii_lowercase();
        let (path, query) = match rest.split_once('?') {
            Some((path, query)) => (path, Some(query)),
            None => (rest, None),
        };
        let path = path.trim_end_matches('/');
        let place = match (scheme.as_str(), query) {
            ("http" | "https", _) => return web(text),
            ("az" | "abfs" | "abfss", sas) => azure(path, sas)?,
            ("hf", None) => hub(path)?,
            ("s3", None) => bucket(Cloud::S3, path)?,
            ("gs", None) => bucket(Cloud::Google, path)?,
            ("hf" | "s3" | "gs", Some(_)) => {
                return Err(format!(
                    "{scheme}:// takes no `?`; choose files with `include`, and give credentials in the environment"
                ));
            }
            _ => return Err(format!("this kind of address is not supported; {FORMS}")),
        };
        let shown = format!("{scheme}://{path}");
        Ok(Self { shown, place })
    }

    /// Whether the storage account comes from the environment.
    pub fn needs_account(&self) -> bool {
        matches!(&self.place, Place::Bucket(bucket) if matches!(bucket.cloud, Cloud::Azure { host: None, .. }))
    }

    /// What chooses the data beside the shown form: the query less its signature, and an account.
    ///
    /// Receipts keep it, and the chart's `nodegate.variant` works out the same: SHA-256 over a line
    /// for each parameter as it is written, cut to 8 hex digits so that it gives nothing away.
    pub fn variant(&self, account: Option<&str>) -> Option<String> {
        let (query, chooses): (_, fn(&str) -> bool) = match &self.place {
            Place::Web { url, .. } => (url.query(), |name| {
                !(SIGNATURE.contains(&name)
                    || name.starts_with("x-amz-")
                    || name.starts_with("x-goog-"))
            }),
            Place::Bucket(Bucket {
                cloud: Cloud::Azure { sas, .. },
                ..
            }) => (sas.as_deref(), |name| {
                matches!(name, "versionid" | "snapshot")
            }),
            _ => return None,
        };
        let account = account.filter(|_| self.needs_account());
        let mut text = account.map_or(String::new(), |name| format!("account={name}\n"));
        for parameter in query.unwrap_or_default().split('&') {
            let name = parameter.split('=').next().unwrap_or_default();
            if !name.is_empty() && chooses(&name.to_ascii_lowercase()) {
                text.extend([parameter, "\n"]);
            }
        }
        (!text.is_empty()).then(|| hex::encode(&Sha256::digest(text)[..4]))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.$".contains(c);
    !matches!(text, "" | "." | "..") && text.chars().all(allowed)
}

fn hub(path: &str) -> Result<Place, String> {
    let (path, revision) = path.split_once('@').unwrap_or((path, "main"));
    let dataset = path.strip_prefix("datasets/");
    let name = dataset.unwrap_or(path);
    let is_repository = name
        .split_once('/')
        .is_some_and(|(owner, name)| is_name(owner) && is_name(name));
    if !is_repository || matches!(revision, "" | "." | "..") {
        return Err(
            "write a repository as `hf://ORG/NAME[@REVISION]` or `hf://datasets/ORG/NAME[@REVISION]`, \
             and choose its files with `include`"
                .into(),
        );
    }
    Ok(Place::Hub(Repository {
        is_dataset: dataset.is_some(),
        name: name.to_owned(),
        revision: decoded(revision)?,
    }))
}

fn bucket(cloud: Cloud, path: &str) -> Result<Place, String> {
    let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
    if !is_name(name) {
        return Err(
            "the address must begin with the name of a bucket or container; \
             endpoints and credentials go in the environment"
                .into(),
        );
    }
    if !prefix.is_empty() && prefix.split('/').any(|it| matches!(it, "" | "." | "..")) {
        return Err("the prefix has `//`, `.` or `..` in it".into());
    }
    Ok(Place::Bucket(Bucket {
        cloud,
        name: name.to_owned(),
        prefix: prefix.to_owned(),
    }))
}

/// `CONTAINER/PREFIX`, or Hadoop's `CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX`.
fn azure(path: &str, sas: Option<&str>) -> Result<Place, String> {
    let sas = sas.filter(|sas| !sas.is_empty()).map(str::to_owned);
    let (authority, prefix) = path.split_at(path.find('/').unwrap_or(path.len()));
    let Some((container, host)) = authority.split_once('@') else {
        return bucket(Cloud::Azure { host: None, sas }, path);
    };
    let host = blob_host(host)
        .ok_or("write it like `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX`")?;
    let host = Some(host);
    bucket(Cloud::Azure { host, sas }, &format!("{container}{prefix}"))
}

/// The Blob service of the Azure storage account that `host` belongs to.
fn blob_host(host: &str) -> Option<String> {
    const CLOUDS: [&str; 3] = ["windows.net", "usgovcloudapi.net", "chinacloudapi.cn"];
    let (account, cloud) = host
        .split_once(".blob.core.")
        .or(host.split_once(".dfs.core."))?;
    (is_name(account) && CLOUDS.contains(&cloud)).then(|| format!("{account}.blob.core.{cloud}"))
}

fn web(text: &str) -> Result<Address, String> {
    let url = Url::parse(text).map_err(|error| format!("the address is not valid: {error}"))?;
    let path = url.path().trim_end_matches('/');
    let shown = format!("{}{path}", url.origin().ascii_serialization());
    let host = url.host_str().unwrap_or_default();
    if let Some(host) = blob_host(host) {
        let cloud = Cloud::Azure {
            host: Some(host),
            sas: url.query().filter(|it| !it.is_empty()).map(str::to_owned),
        };
        let place = bucket(cloud, &decoded(path.trim_start_matches('/'))?)?;
        return Ok(Address { shown, place });
    }
    if host == "huggingface.co" && !path.contains("/resolve/") && !path.starts_with("/api/") {
        return Err("this is a web page; write the repository as `hf://ORG/NAME`".into());
    }
    let name = decoded(url.path().rsplit('/').next().unwrap_or_default())?;
    if name.is_empty() {
        return Err("an http address must name one file, so it cannot end in `/`".into());
    }
    let place = Place::Web { url, name };
    Ok(Address { shown, place })
}

fn decoded(text: &str) -> Result<String, String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err("the address has a `%` escape that is not UTF-8".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shown_form_has_no_secret_and_reads_back_the_same() {
        for (given, shown) in [
            ("s3://b/sets/v2/", "s3://b/sets/v2"),
            (" GS://b/\n", "gs://b"),
            ("hf://datasets/o/n@refs/pr/1", "hf://datasets/o/n@refs/pr/1"),
            ("az://c/p/?sig=SECRET", "az://c/p"),
            ("https://me:SECRET@h:443/a b?SECRET#x", "https://h/a%20b"),
            (
                "https://a.blob.core.windows.net/c/p/?sig=SECRET",
                "https://a.blob.core.windows.net/c/p",
            ),
        ] {
            let address = Address::parse(given).unwrap();
            assert_eq!(format!("{address} {address:?}"), format!("{shown} {shown}"));
            assert_eq!(Address::parse(shown).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn every_spelling_of_an_azure_account_is_the_same_place() {
        let place = |text| Address::parse(text).unwrap().place;
        let expected = Place::Bucket(Bucket {
            cloud: Cloud::Azure {
                host: Some("a.blob.core.windows.net".into()),
                sas: Some("sig=x".into()),
            },
            name: "c".into(),
            prefix: "my set".into(),
        });
        assert!(place("https://a.blob.core.windows.net/c/my%20set/?sig=x") == expected);
        assert!(place("abfss://c@a.dfs.core.windows.net/my set?sig=x") == expected);
    }

    #[test]
    fn another_azure_account_version_or_snapshot_is_other_data_and_another_token_is_not() {
        let variant = |query, account| {
            let address = Address::parse(&format!("az://c/p?{query}")).unwrap();
            address.variant(Some(account))
        };
        let first = variant("sig=1&versionid=1", "a");
        assert_eq!(variant("versionid=1&sv=2&sig=2", "a"), first);
        assert_ne!(variant("sig=1&versionid=2", "a"), first);
        assert_ne!(variant("sig=1&versionid=1", "b"), first);
        assert_ne!(variant("sig=1&snapshot=1", "a"), variant("sig=1", "a"));
    }

    #[test]
    fn a_mistake_is_named_and_the_address_is_not_repeated() {
        for (given, cause) in [
            ("/mnt/SECRET", "not an address"),
            ("ftp://SECRET/a", "not supported"),
            ("s3://key:SECRET@b/p", "name of a bucket"),
            ("s3://b/p?SECRET", "takes no `?`"),
            ("s3://b/a/../SECRET", "`..`"),
            ("hf://SECRET", "ORG/NAME"),
            ("hf://o/n/SECRET.json", "`include`"),
            ("https://huggingface.co/o/SECRET", "hf://ORG/NAME"),
            ("https://h/SECRET/", "one file"),
            ("https://a.blob.core.windows.net/?SECRET", "container"),
        ] {
            let message = Address::parse(given).unwrap_err();
            assert!(message.contains(cause), "{given}: {message}");
            assert!(!message.contains("SECRET"), "{message}");
        }
    }
}
