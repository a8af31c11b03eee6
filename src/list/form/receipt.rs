//! The receipt of `nodegate download`, as a list of names, sizes and digests.

use std::io::BufRead;

use crate::list::builder::{Builder, Entry};
use crate::list::problem::Problem;
use crate::list::receipt::{Error, Header};

pub fn read(mut text: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    let problem = |error| match error {
        Error::Io(error) => Problem::unreadable(error),
        other => other.to_string().into(),
    };
    builder.list.is_receipt = true;
    let header = Header::read(&mut text).map_err(problem)?;
    header.entries(text).try_for_each(|file| {
        let file = file.map_err(problem)?;
        let (path, digest) = (file.path.as_bytes(), file.sum.digest().into());
        builder.add(Entry::new(path, Some(file.size), Some(digest)))
    })
}
