//! A directory to download into, and a command that can reach nothing but the test's own servers.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::server::Server;
use crate::support::*;

pub const MIB: usize = 1 << 20;
pub const RECEIPT: &str = ".nodegate-receipt";
pub const PARTIAL: &str = ".nodegate-partial";
/// For a test that counts on one spoiled reply being read. On a busy machine a download drops
/// requests as too slow, but under a limit it drops none. This limit is never reached.
pub const PATIENT: &str = "--max-rate=1Ti";

pub type Files = BTreeMap<String, Vec<u8>>;

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let mut hasher = blake3::Hasher::new();
    let mut stream = hasher.update(&seed.to_le_bytes()).finalize_xof();
    stream.fill(&mut bytes);
    bytes
}

pub fn files<const N: usize>(seed: u64, sizes: [(&str, usize); N]) -> Files {
    let file = |(index, (name, size)): (u64, (&str, _))| (name.into(), noise(index, size));
    (seed * 100..).zip(sizes).map(file).collect()
}

/// One file that comes in pieces, two that do not, and an empty one.
pub fn sample(seed: u64) -> Files {
    let large = 3 * MIB + 17;
    files(
        seed,
        [("large", large), ("a", 900), ("d/b", 70), ("d/e/empty", 0)],
    )
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// `INODE\tMTIME\tCTIME`, as the receipt has it.
pub fn metadata(path: &Path) -> String {
    let it = fs::metadata(path).unwrap();
    let nanos = |seconds: i64, nanos: i64| seconds * 1_000_000_000 + nanos;
    let mtime = nanos(it.mtime(), it.mtime_nsec());
    let ctime = nanos(it.ctime(), it.ctime_nsec());
    format!("{}\t{mtime}\t{ctime}", it.ino())
}

pub struct To(TempDir);

impl To {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// The directory that TO is in.
    pub fn outside(&self) -> &Path {
        self.0.path()
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("to")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Every endpoint, for data or for credentials, is a server that knows nothing.
    pub fn download(&self, from: &str) -> Command {
        static NOTHING: LazyLock<HttpServer> = LazyLock::new(|| HttpServer::answering(404));
        let mut command = nodegate();
        command.args(["download", "--output=json", from]);
        command.arg(self.root());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        for name in ["GCE_METADATA_HOST", "GCE_METADATA_IP"] {
            command.env(name, NOTHING.address().to_string());
        }
        for name in [
            "AWS_ENDPOINT_URL",
            "AWS_ENDPOINT_URL_STS",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            "AZURE_AUTHORITY_HOST",
            "AZURE_STORAGE_ENDPOINT",
            "GOOGLE_BASE_URL",
            "HF_ENDPOINT",
            "IDENTITY_ENDPOINT",
        ] {
            command.env(name, NOTHING.url(""));
        }
        command
    }

    /// All but the download's own.
    pub fn files(&self) -> Files {
        fn walk(dir: &Path, prefix: &str, files: &mut Files) {
            for child in fs::read_dir(dir).into_iter().flatten().flatten() {
                let name = format!("{prefix}{}", child.file_name().to_str().unwrap());
                match child.file_type().unwrap() {
                    _ if name == RECEIPT || name == PARTIAL => {}
                    kind if kind.is_dir() => walk(&child.path(), &format!("{name}/"), files),
                    _ => _ = files.insert(name, fs::read(child.path()).unwrap_or_default()),
                }
            }
        }
        let mut files = Files::new();
        walk(&self.root(), "", &mut files);
        files
    }

    #[track_caller]
    pub fn has(&self, expected: &Files) {
        let brief = |files: &Files| -> Vec<_> {
            let brief = |(name, bytes): (&String, &Vec<u8>)| (name.clone(), sha256(bytes));
            files.iter().map(brief).collect()
        };
        assert_eq!(brief(&self.files()), brief(expected));
    }

    /// These files, a receipt for as many, and nothing else.
    #[track_caller]
    pub fn is_whole(&self, expected: &Files) {
        self.has(expected);
        assert_eq!(self.header()["files"], expected.len());
        assert!(!self.path(PARTIAL).exists());
    }

    pub fn receipt(&self) -> String {
        fs::read_to_string(self.path(RECEIPT)).unwrap()
    }

    pub fn header(&self) -> Value {
        serde_json::from_str(self.receipt().lines().next().unwrap()).unwrap()
    }

    /// Null until there is any.
    pub fn progress(&self) -> Value {
        let text = fs::read(self.path(PARTIAL).join("progress")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }
}

/// Runs a download that must end whole, and gives its summary.
#[track_caller]
pub fn summary(command: &mut Command) -> Value {
    command.run().succeeds().json()
}

/// `command`, started by a program that ends by executing its arguments.
pub fn under(launcher: &[impl AsRef<OsStr>], command: &Command) -> Command {
    let mut launched = Command::new(&launcher[0]);
    launched.env_clear().envs(environment_of(command));
    launched.args(&launcher[1..]).arg(command.get_program());
    launched.args(command.get_args());
    launched
}

/// A bucket in MinIO with files under `v2/`, behind a proxy of its own.
pub struct S3 {
    pub bucket: String,
    pub proxy: Server,
}

impl S3 {
    pub fn holding(files: &Files) -> Self {
        let s3 = Self {
            bucket: minio().bucket(),
            proxy: Server::proxy(minio().address),
        };
        s3.put(files);
        s3
    }

    pub fn put(&self, files: &Files) {
        for (name, bytes) in files {
            minio().put(&self.bucket, &format!("v2/{name}"), bytes);
        }
    }

    pub fn delete(&self, name: &str) {
        minio().delete(&self.bucket, &format!("v2/{name}"));
    }

    pub fn download(&self, to: &To) -> Command {
        self.download_of("v2", to)
    }

    pub fn download_of(&self, prefix: &str, to: &To) -> Command {
        let mut command = to.download(&format!("s3://{}/{prefix}", self.bucket));
        command.envs(minio().environment());
        command.env("AWS_ENDPOINT_URL", self.proxy.url(""));
        command
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let force = [("x-minio-force-delete", "true")];
            minio().request("DELETE", &self.bucket, &force, b"");
        }
    }
}
