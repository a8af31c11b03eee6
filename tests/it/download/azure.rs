//! Azurite, Microsoft's emulator of Blob Storage.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::Md5;
use percent_encoding::utf8_percent_encode;
use sha2::{Digest, Sha256};

use super::fixture::*;
use super::server::{Fault, Server, is_for_data};
use crate::support::*;

pub const ACCOUNT: &str = "dummy";
const KEY: [u8; 64] = [7; 64];

fn azurite() -> SocketAddr {
    static SERVER: LazyLock<(Process, SocketAddr)> = LazyLock::new(|| {
        let (address, key) = (free_address(), STANDARD.encode(KEY));
        let server = tool("azurite-blob")
            .env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{key}"))
            .args(["--disableTelemetry", "--inMemoryPersistence", "--silent"])
            .args(["--skipApiVersionCheck", "--blobHost", "127.0.0.1"])
            .args(["--blobPort", &address.port().to_string()])
            .start();
        server.await_log("successfully listens");
        (server, address)
    });
    SERVER.1
}

/// An account's SAS token, signed with HMAC-SHA256.
fn sas(permissions: &str) -> String {
    let (expiry, version) = ("2100-01-01T00:00:00Z", "2019-12-12");
    let signed = format!("{ACCOUNT}\n{permissions}\nb\nsco\n\n{expiry}\n\n\n{version}\n");
    let keyed = |pad: u8| Sha256::new_with_prefix(KEY.map(|byte| byte ^ pad));
    let inner = keyed(0x36).chain_update(signed).finalize();
    let signature = STANDARD.encode(keyed(0x5c).chain_update(inner).finalize());
    let signature = utf8_percent_encode(&signature, &UNRESERVED);
    format!("sv={version}&ss=b&srt=sco&sp={permissions}&se={expiry}&sig={signature}")
}

pub struct Container {
    pub name: String,
    proxy: Server,
}

impl Container {
    pub fn new() -> Self {
        let container = Self {
            name: unique("container"),
            proxy: Server::proxy(azurite()),
        };
        container.put("", "restype=container", &[], b"");
        container
    }

    fn put(&self, path: &str, query: &str, headers: &[(&str, &str)], body: &[u8]) {
        let (name, path) = (&self.name, utf8_percent_encode(path, &UNRESERVED));
        let (address, token) = (azurite(), sas("rwlc"));
        let url = format!("http://{address}/{ACCOUNT}/{name}{path}?{token}&{query}");
        let client = reqwest::blocking::Client::builder().no_proxy();
        let mut request = client.build().unwrap().put(url).body(body.to_vec());
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let reply = request.send().unwrap();
        assert_eq!(reply.status(), 201, "{:?}", reply.text());
    }

    /// In one request, so that it has an MD5.
    pub fn upload(&self, name: &str, bytes: &[u8]) {
        let kind = [("x-ms-blob-type", "BlockBlob")];
        self.put(&format!("/v2/{name}"), "", &kind, bytes);
    }

    /// It has an MD5 only if the uploader gives one.
    fn upload_in_blocks(&self, name: &str, bytes: &[u8], headers: &[(&str, &str)]) {
        let (path, mut list) = (format!("/v2/{name}"), String::new());
        for (id, block) in (1000..).zip(bytes.chunks(MIB)) {
            self.put(&path, &format!("comp=block&blockid={id}"), &[], block);
            list += &format!("<Latest>{id}</Latest>");
        }
        let list = format!("<BlockList>{list}</BlockList>");
        self.put(&path, "comp=blocklist", headers, list.as_bytes());
    }

    /// The endpoint, which takes the place of an address's host, and the key.
    pub fn environment(&self) -> [(&'static str, String); 2] {
        let endpoint = self.proxy.url(&format!("/{ACCOUNT}"));
        [
            ("AZURE_STORAGE_ENDPOINT", endpoint),
            ("AZURE_STORAGE_ACCOUNT_KEY", STANDARD.encode(KEY)),
        ]
    }

    fn download(&self, from: &str, to: &To) -> Command {
        let mut command = to.download(&from.replace("CONTAINER", &self.name));
        let [endpoint, _] = self.environment();
        command.envs([endpoint]);
        command
    }

    fn download_with_key(&self, to: &To) -> Command {
        let mut command = self.download("az://CONTAINER/v2", to);
        command.env("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT);
        command.envs(self.environment());
        command
    }
}

#[test]
fn blobs_are_proved_by_their_md5_or_else_by_size_and_both_can_be_repaired() {
    let (container, mut data, to) = (Container::new(), sample(1), To::new());
    data.extend(files(2, [("a & b/100% caf\u{e9}", 9)]));
    data.iter()
        .for_each(|(name, it)| container.upload(name, it));
    container.upload("d", b"");
    data.extend(files(3, [("blocks", 2 * MIB + 5)]));
    container.upload_in_blocks("blocks", &data["blocks"], &[]);
    let flipped = AtomicBool::new(false);
    container.proxy.spoil(move |request| {
        let is_due = request.path.ends_with("/large") && is_for_data(request);
        (is_due && !flipped.swap(true, Ordering::SeqCst)).then_some(Fault::Flip)
    });
    for fetched in [6, 2] {
        let summary = summary(container.download_with_key(&to).arg(PATIENT));
        to.is_whole(&data);
        let counts = ["byChecksum", "bySize", "fetchedFiles"].map(|it| &summary[it]);
        assert_eq!(counts, [5, 1, fetched]);
        to.write("blocks", &noise(0, 2 * MIB + 5));
        to.write("a", b"");
    }
}

#[test]
fn a_sas_token_works_in_every_form_of_address_and_is_never_shown() {
    let (container, data) = (Container::new(), sample(4));
    data.iter()
        .for_each(|(name, it)| container.upload(name, it));
    let is_secret = |text: &str| text.contains("sig=") || text.contains("sv=");
    for from in [
        format!("https://{ACCOUNT}.blob.core.windows.net/CONTAINER/v2/"),
        format!("abfss://CONTAINER@{ACCOUNT}.dfs.core.windows.net/v2"),
    ] {
        let to = To::new();
        let with = |token: String| container.download(&format!("{from}?{token}"), &to);
        let refused = with(sas("w")).run().exits(1);
        let refused = refused.says("tried the SAS token in the address");
        let whole = with(sas("rl")).run().succeeds();
        to.is_whole(&data);
        let said = [refused.stdout, refused.stderr, whole.stdout, to.receipt()];
        assert!(!is_secret(&said.concat()));

        to.write("a", b"damaged");
        let mut from_variable = container.download(&from, &to);
        from_variable.env("AZURE_STORAGE_SAS_TOKEN", sas("r"));
        assert_eq!(summary(&mut from_variable)["fetchedFiles"], 1);
    }
}

#[test]
fn a_blob_that_differs_from_its_own_md5_fails_by_name() {
    let (container, to) = (Container::new(), To::new());
    let md5 = STANDARD.encode(Md5::digest("other"));
    container.upload_in_blocks("bad", b"bytes", &[("x-ms-blob-content-md5", &md5)]);
    let output = container.download_with_key(&to).run().exits(1);
    output.says("bad has md5:").says("upload it again");
    to.has(&Files::new());
}
