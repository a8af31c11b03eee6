//! Declaring the kinds that look at the machine: `file`, `exec`, `mount`, `memory` and `process`.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::Kind;
use crate::gate::fields::Field;
use crate::gate::problem::quoted;
use crate::gate::{Problem, Variables};

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// May be a glob.
    pub path: PathBuf,
    pub min_count: u64,
    pub min_size: Option<u64>,
    pub contains: Option<String>,
    pub absent: bool,
    pub since_boot: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub path: PathBuf,
    pub fs_type: Option<String>,
    pub min_size: Option<u64>,
    pub min_free: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    pub min_total: Option<u64>,
    pub min_available: Option<u64>,
}

pub(super) fn file(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&[
        "path",
        "minCount",
        "minSize",
        "contains",
        "absent",
        "sinceBoot",
    ])?;
    let file = File {
        path: fields.required("path", |path| glob_path(path, variables))?,
        min_count: fields.optional("minCount", Field::count)?.unwrap_or(1),
        min_size: fields.optional("minSize", Field::size)?,
        contains: fields.optional("contains", Field::text)?,
        absent: fields.or_default("absent", Field::flag)?,
        since_boot: fields.or_default("sinceBoot", Field::flag)?,
    };
    if file.absent
        && (file.min_count > 1
            || file.min_size.is_some()
            || file.contains.is_some()
            || file.since_boot)
    {
        return Err(field.problem("`absent` goes with `path` alone; remove the other fields"));
    }
    if file.min_count > 1 && !file.path.iter().any(is_pattern) {
        return Err(field
            .problem("one path can never meet this `minCount`; make it a glob, as in `/data/*`"));
    }
    Ok(Kind::File(file))
}

/// Whether this part of a path stands for many names.
pub fn is_pattern(part: &OsStr) -> bool {
    part.as_encoded_bytes()
        .iter()
        .any(|byte| b"*?[".contains(byte))
}

fn glob_path(field: Field<'_>, variables: &Variables) -> Result<PathBuf, Problem> {
    let path = field.absolute_path(variables)?;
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

pub(super) fn exec(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    field
        .short_or_long(&["command"])?
        .required("command", |command| {
            if command.node.as_text().is_some() {
                return Err(command.problem(
                    "there is no shell; write a list, as in `[/usr/bin/program, --flag]`",
                ));
            }
            let words = command.filled_list(Ok)?;
            let argument = |word: &Field<'_>| match word.raw()? {
                text if text.contains('\0') => {
                    Err(word.problem("an argument has a NUL; remove it"))
                }
                text => variables
                    .expand(text)
                    .map_err(|message| word.problem(message)),
            };
            Ok(Kind::Exec(Exec {
                program: words[0].absolute_path(variables)?,
                arguments: words[1..].iter().map(argument).collect::<Result<_, _>>()?,
            }))
        })
}

pub(super) fn mount(field: Field<'_>, variables: &Variables) -> Result<Kind, Problem> {
    let fields = field.short_or_long(&["path", "fsType", "minSize", "minFree"])?;
    Ok(Kind::Mount(Mount {
        path: fields.required("path", |path| path.absolute_path(variables))?,
        fs_type: fields.optional("fsType", Field::text)?,
        min_size: fields.optional("minSize", Field::size)?,
        min_free: fields.optional("minFree", Field::size)?,
    }))
}

pub(super) fn memory(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    let fields = field.fields(&["minTotal", "minAvailable"])?;
    let min_total = fields.optional("minTotal", Field::size)?;
    let min_available = fields.optional("minAvailable", Field::size)?;
    if min_total.or(min_available).is_none() {
        return Err(field.problem("needs `minTotal` or `minAvailable`"));
    }
    Ok(Kind::Memory(Memory {
        min_total,
        min_available,
    }))
}

pub(super) fn process(field: Field<'_>, _: &Variables) -> Result<Kind, Problem> {
    let name = |text: &str| match text.rsplit_once('/') {
        // Only kernel threads have a slash in their name, and never first.
        Some((_, name)) if text.starts_with('/') => Err(format!(
            "give the name alone, as in {}, not a path",
            quoted(name)
        )),
        _ => Ok(text.to_owned()),
    };
    field
        .short_or_long(&["name"])?
        .required("name", |field| field.parse(name))
        .map(Kind::Process)
}
