//! A stand-in for the Hugging Face Hub, which redirects large files to another host as the Hub does.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use sha1::{Digest, Sha1};

use super::fixture::*;
use super::server::{Fault, Reply, Server};
use crate::support::*;

const TOKEN: &str = "hf_dummy";

/// By commit. The last is `main`.
type History = Arc<Mutex<BTreeMap<String, Files>>>;

struct Hub {
    api: Server,
    cdn: Server,
    history: History,
}

impl Hub {
    fn with(files: &Files) -> Self {
        let history = History::default();
        let (for_cdn, for_api) = (history.clone(), history.clone());
        let cdn = Server::start(move |request| match request.path.strip_prefix("/again") {
            Some(path) => Reply::new(307, "").header("location", &format!("{path}?Signature=x")),
            None => {
                let (commit, name) = request.path[1..].split_once('/').unwrap();
                Reply::file(request, &for_cdn.lock().unwrap()[commit][name], "\"cdn\"")
            }
        });
        let elsewhere = cdn.url("/again");
        let api = Server::start(move |request| answer(request, &for_api, &elsewhere));
        let hub = Self { api, cdn, history };
        hub.commit(files);
        hub
    }

    fn commit(&self, files: &Files) -> String {
        let mut history = self.history.lock().unwrap();
        let commit = format!("{:040}", history.len() + 1);
        history.insert(commit.clone(), files.clone());
        commit
    }

    fn download(&self, from: &str, to: &To) -> Command {
        let mut command = to.download(from);
        command.env("HF_ENDPOINT", self.api.url(""));
        command.env("HF_TOKEN", TOKEN);
        command
    }
}

fn answer(request: &Request, history: &History, cdn: &str) -> Reply {
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Reply::new(401, "").header("x-error-code", "RepoNotFound");
    }
    let history = history.lock().unwrap();
    let (_, call) = request.path.split_once("/org/name/").unwrap();
    match call.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["revision", "main" | "refs%2Fpr%2F1"] => {
            Reply::new(200, json!({"sha": history.keys().last()}).to_string())
        }
        ["tree", commit] => {
            let cursor = request.query.split_once("cursor=");
            let first = cursor.map_or(0, |it| it.1.parse().unwrap());
            let mut items = vec![json!({"type": "directory", "path": "d", "oid": "0"})];
            items.extend(history[commit].iter().skip(first).take(3).map(item));
            let page = Reply::new(200, Value::from(items).to_string());
            let next = format!("<{}?cursor={}>; rel=\"next\"", request.path, first + 3);
            match first + 3 < history[commit].len() {
                true => page.header("link", &next),
                false => page,
            }
        }
        ["resolve", commit, name] if history[commit][name].len() > MIB => {
            Reply::new(302, "").header("location", &format!("{cdn}/{commit}/{name}"))
        }
        ["resolve", commit, name] => Reply::file(request, &history[commit][name], "\"git\""),
        _ => Reply::new(404, "").header("x-error-code", "RevisionNotFound"),
    }
}

fn item((path, bytes): (&String, &Vec<u8>)) -> Value {
    let blob = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
    let oid = hex::encode(blob.finalize());
    let lfs = (bytes.len() > MIB).then(|| json!({"oid": sha256(bytes)}));
    json!({"type": "file", "path": path, "size": bytes.len(), "oid": oid, "lfs": lfs})
}

#[test]
fn a_changed_byte_is_caught_in_large_and_small_files_and_the_token_stays_at_the_hub() {
    let (data, to) = (sample(1), To::new());
    let hub = Hub::with(&data);
    let flips = Mutex::new(vec!["/d/b"]);
    hub.api.spoil(move |request| {
        let mut flips = flips.lock().unwrap();
        let due = flips.pop_if(|name| request.path.ends_with(*name));
        due.map(|_| Fault::Flip)
    });
    hub.cdn.spoil_first(1, Fault::Flip);
    let summary = summary(hub.download("hf://org/name", &to).arg(PATIENT));
    to.is_whole(&data);
    assert_eq!(summary["byChecksum"], 4);
    let twice = data["large"].len() + data["d/b"].len();
    assert_eq!(summary["fetchedBytes"], 2 * twice + data["a"].len());
    let at_cdn = hub.cdn.requests();
    assert!(at_cdn.iter().all(|it| it.header("authorization").is_none()));
    assert!(at_cdn.iter().all(|it| it.header("referer").is_none()));
    assert!(!to.receipt().contains(TOKEN));
}

#[test]
fn a_large_file_is_resolved_once_and_again_when_its_address_expires() {
    let (data, to) = (files(2, [("large", 5 * MIB)]), To::new());
    let hub = Hub::with(&data);
    let faults = Mutex::new(vec![Fault::Instead(Reply::new(403, "")), Fault::Cut]);
    let end_of_first_piece = format!("-{}", MIB - 1);
    hub.cdn.spoil(move |request| {
        let is_due = request.header("range")?.ends_with(&end_of_first_piece);
        faults.lock().unwrap().pop_if(|_| is_due)
    });
    summary(hub.download("hf://org/name", &to).arg(PATIENT));
    to.is_whole(&data);
    let resolves = hub.api.requests().into_iter();
    assert_eq!(
        resolves.filter(|it| it.path.contains("/resolve/")).count(),
        2
    );
}

#[test]
fn a_repair_stays_at_its_commit_and_a_refresh_moves_on() {
    let (first, to) = (sample(3), To::new());
    let (hub, from) = (Hub::with(&first), "hf://datasets/org/name@refs/pr/1");
    summary(&mut hub.download(from, &to));
    let mut second = first.clone();
    second.extend(files(4, [("a", 900)]));
    let commit = hub.commit(&second);
    to.write("a", b"damaged");
    summary(&mut hub.download(from, &to));
    to.is_whole(&first);

    let summary = summary(hub.download(from, &to).arg("--refresh"));
    to.is_whole(&second);
    assert_eq!(summary["version"], commit);
    assert_eq!([&summary["fetchedFiles"], &summary["readBytes"]], [1, 900]);
    let paths = hub.api.requests().into_iter().map(|it| it.path);
    assert!(
        paths
            .into_iter()
            .all(|it| it.contains("datasets/org/name/"))
    );
}

#[test]
fn a_wrong_token_or_revision_is_named() {
    let (hub, to) = (Hub::with(&sample(5)), To::new());
    let mut download = hub.download("hf://org/name", &to);
    let wrong = download.env("HF_TOKEN", "hunter2").run().exits(1);
    assert!(!wrong.says("tried HF_TOKEN").stderr.contains("hunter2"));
    let none = download.env_remove("HF_TOKEN").run().exits(1);
    none.says("set HF_TOKEN");
    let revision = hub.download("hf://org/name@v9", &to).run().exits(1);
    revision.says("hf://org/name@v9 does not exist (404 RevisionNotFound)");
}
