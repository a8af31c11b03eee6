//! Declares the kinds that look at the machine.

use std::ffi::OsStr;
use std::path::PathBuf;

use serde_json::json;

use super::{Declaration, Need};
use crate::gate::Problem;
use crate::gate::fields::{Field, Fields};
use crate::gate::problem::quoted;
use crate::gate::table::table;
use crate::gate::types::{ABSOLUTE_PATH, Custom, FLAG, SIZE, STRING, TEXT, count, scalar};

table! {
    /// A path exists. Short form: the path.
    #[derive(Clone, Debug, PartialEq)]
    pub struct File {
        /// May be a glob.
        pub path: PathBuf = required("path", ABSOLUTE_PATH => glob_path),
        /// How many matches must meet the rest. Default: 1.
        pub min_count: u64 = or("minCount", count::<u64>(), 1),
        /// The least size of each match.
        pub min_size: Option<u64> = optional("minSize", SIZE),
        /// Text within the first 1 MiB.
        pub contains: Option<String> = optional("contains", TEXT),
        /// Pass when nothing matches. Goes with `path` alone.
        pub absent: bool = or_default("absent", FLAG),
        /// It was modified in this boot.
        pub since_boot: bool = or_default("sinceBoot", FLAG),
    }
    short: ABSOLUTE_PATH;
    rules: file_rules;
}

impl Declaration for File {
    fn target(&self) -> String {
        self.path.display().to_string()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Path(self.path.clone())]
    }
}

fn file_rules(file: &File, fields: &Fields<'_>) -> Result<(), Problem> {
    let describes_matches =
        file.min_count > 1 || file.min_size.is_some() || file.contains.is_some() || file.since_boot;
    if file.absent && describes_matches {
        let message = "`absent` goes with `path` alone; remove the other fields";
        return Err(fields.owner.problem(message));
    }
    if file.min_count > 1 && !file.path.iter().any(is_pattern) {
        let message = "one path can never meet this `minCount`; make it a glob, as in `/data/*`";
        return Err(fields.owner.problem(message));
    }
    Ok(())
}

/// Whether this part of a path stands for many names.
pub fn is_pattern(part: &OsStr) -> bool {
    part.as_encoded_bytes()
        .iter()
        .any(|byte| b"*?[".contains(byte))
}

fn glob_path(field: Field<'_>) -> Result<PathBuf, Problem> {
    let path = field.absolute_path()?;
    for part in &path {
        check_glob(&part.to_string_lossy()).map_err(|message| field.problem(message))?;
    }
    Ok(path)
}

pub(super) fn check_glob(text: &str) -> Result<String, String> {
    match glob::Pattern::new(text) {
        Ok(_) => Ok(text.to_owned()),
        Err(error) => Err(format!(
            "not a valid glob: {}; write `[[]` for a plain `[`",
            error.msg
        )),
    }
}

table! {
    /// A program exits with 0. There is no shell. Short form: `[PROGRAM, ARG..]`.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Exec {
        /// The program's absolute path, then its arguments.
        command: (PathBuf, Vec<String>) = required("command", COMMAND),
    }
    derived {
        pub program: PathBuf = |_| Ok(command.0.clone()),
        pub arguments: Vec<String> = |_| Ok(command.1.clone()),
    }
    short: COMMAND;
}

const COMMAND: Custom<(PathBuf, Vec<String>)> = Custom {
    read: command,
    schema: || json!({"type": "array", "minItems": 1, "items": scalar()}),
};

impl Declaration for Exec {
    fn target(&self) -> String {
        self.program.display().to_string()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Program(self.program.clone())]
    }
}

fn command(field: Field<'_>) -> Result<(PathBuf, Vec<String>), Problem> {
    if field.node.as_text().is_some() {
        let message = "there is no shell; write a list, as in `[/usr/bin/program, --flag]`";
        return Err(field.problem(message));
    }
    let words = field.filled_list(Ok)?;
    let argument = |word: &Field<'_>| match word.raw()? {
        text if text.contains('\0') => Err(word.problem("an argument has a NUL; remove it")),
        text => (word.variables.expand(text)).map_err(|message| word.problem(message)),
    };
    Ok((
        words[0].absolute_path()?,
        words[1..].iter().map(argument).collect::<Result<_, _>>()?,
    ))
}

table! {
    /// A whole filesystem is mounted at a path. Short form: the path.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Mount {
        /// The mount point.
        pub path: PathBuf = required("path", ABSOLUTE_PATH),
        /// Its type, such as `xfs`.
        pub fs_type: Option<String> = optional("fsType", TEXT),
        /// Its least size.
        pub min_size: Option<u64> = optional("minSize", SIZE),
        /// Its least free space.
        pub min_free: Option<u64> = optional("minFree", SIZE),
    }
    short: ABSOLUTE_PATH;
}

impl Declaration for Mount {
    fn target(&self) -> String {
        self.path.display().to_string()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Path(self.path.clone())]
    }
}

table! {
    /// The node has enough memory.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Memory {
        /// The least memory in all.
        pub min_total: Option<u64> = optional("minTotal", SIZE),
        /// The least memory that is available.
        pub min_available: Option<u64> = optional("minAvailable", SIZE),
    }
    rules: memory_rules;
    schema: {"minProperties": 1};
}

impl Declaration for Memory {
    fn target(&self) -> String {
        String::new()
    }

    fn needs(&self) -> Vec<Need> {
        Vec::new()
    }
}

fn memory_rules(memory: &Memory, fields: &Fields<'_>) -> Result<(), Problem> {
    match memory.min_total.or(memory.min_available) {
        Some(_) => Ok(()),
        None => Err(fields.owner.problem("needs `minTotal` or `minAvailable`")),
    }
}

table! {
    /// A process is running. Needs hostPID. Short form: its name.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Process {
        /// The process's name.
        pub name: String = required("name", TEXT => |field| field.parse(process_name)),
    }
    short: STRING;
}

impl Declaration for Process {
    fn target(&self) -> String {
        self.name.clone()
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::Processes]
    }
}

fn process_name(text: &str) -> Result<String, String> {
    match text.rsplit_once('/') {
        // Only kernel threads have a slash in their name, and never first.
        Some((_, name)) if text.starts_with('/') => Err(format!(
            "give the name alone, as in {}, not a path",
            quoted(name)
        )),
        _ => Ok(text.to_owned()),
    }
}
