use std::path::PathBuf;

pub use crate::digest::Scheme;
pub use crate::list::expected::Expected;
pub use crate::list::path::MAX_LINE;
pub use crate::list::{Choice, Keep, List, Options, Problem, Spellings};

pub const SUM: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
pub const MD5: &str = "900150983cd24fb0d6963f7d28e17f72";

pub fn options(file_name: &str) -> Options<'_> {
    Options {
        file_name,
        dataset_paths: vec![PathBuf::from("/mnt/data")].leak(),
        own_paths: vec![PathBuf::from(file_name)].leak(),
        ..Options::default()
    }
}

pub fn choosing(include: &[&str], exclude: &[&str]) -> Options<'static> {
    let owned = |globs: &[&str]| Vec::from_iter(globs.iter().map(|glob| glob.to_string()));
    Options {
        choice: Choice::new(&owned(include), &owned(exclude)).unwrap(),
        ..options("list")
    }
}

/// Reads as a dataset does in which `is_file` says what is there.
pub fn read(
    bytes: &[u8],
    options: &Options,
    is_file: impl Fn(&[u8]) -> bool,
) -> Result<List, Problem> {
    let mut spellings = Spellings::default();
    loop {
        let list = List::read(bytes, options, &mut spellings);
        if !spellings.look(&is_file) {
            return list;
        }
    }
}

/// `@` stands for a SHA-256, and `~` for an MD5.
pub fn with_digests(text: &str) -> String {
    text.replace('@', SUM).replace('~', MD5)
}

/// Before any file has arrived.
pub fn read_as(options: &Options, text: &str) -> Result<List, Problem> {
    read(with_digests(text).as_bytes(), options, |_| false)
}

pub fn chosen(options: &Options, text: &str) -> Result<Vec<String>, Problem> {
    read_as(options, text).map(|list| summary(&list))
}

/// The entries of a list, beside these files.
#[track_caller]
pub fn entries_beside(files: &[&str], text: &str) -> Vec<String> {
    let is_file = |path: &[u8]| {
        files
            .iter()
            .any(|file| with_digests(file).as_bytes() == path)
    };
    summary(&read(with_digests(text).as_bytes(), &options("list"), is_file).unwrap())
}

/// Each entry as `PATH SIZE SCHEME:HEX...`.
pub fn summary(list: &List) -> Vec<String> {
    let describe = |index| {
        let expected @ Expected { size, .. } = list.expected(index);
        let path = String::from_utf8_lossy(list.path(index));
        let size = size.map_or("-".into(), |size| size.to_string());
        let digests = expected.digests().map(|digest| {
            let parts = match digest.scheme {
                Scheme::ETag { parts: parts @ 1.. } => format!("-{parts}"),
                _ => String::new(),
            };
            let (scheme, hex) = (digest.scheme.name(), hex::encode(digest.bytes()));
            format!(" {scheme}:{hex}{parts}")
        });
        let text = format!("{path} {size}{}", digests.collect::<String>());
        text.replace(SUM, "@").replace(MD5, "~")
    };
    (0..list.len()).map(describe).collect()
}

#[track_caller]
pub fn entries(file_name: &str, text: &str) -> Vec<String> {
    match read_as(&options(file_name), text) {
        Ok(list) => summary(&list),
        Err(problem) => panic!("{text:?}: {problem:?}"),
    }
}

#[track_caller]
pub fn assert_refused(file_name: &str, text: &str, saying: &str) {
    let problem = read_as(&options(file_name), text).map(|list| summary(&list));
    let message = problem.expect_err(text).describe("it");
    assert!(message.contains(saying), "{text:?}: {message}");
    assert!(!message.contains("secret"), "{message}");
}

pub fn paths(file_name: &str, text: &str) -> Vec<String> {
    let list = read_as(&options(file_name), text)
        .unwrap_or_else(|problem| panic!("{text:?}: {problem:?}"));
    (0..list.len())
        .map(|index| String::from_utf8_lossy(list.path(index)).into_owned())
        .collect()
}
