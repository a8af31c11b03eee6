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
    let header = Header::read(&mut text).map_err(problem)?;
    let (holds, mut proved) = (header.metadata_holds(builder.options.boot_id), Vec::new());
    for file in header.entries(text) {
        let file = file.map_err(problem)?;
        let (path, digest) = (file.path.as_bytes(), file.sum.digest());
        builder.add(Entry::new(path, Some(file.size), Some(digest)))?;
        // It grows only if the globs chose the file.
        let metadata = holds.then_some(file.metadata);
        proved.resize(builder.list.len(), (file.proof, metadata));
    }
    builder.list.receipt = Some(proved);
    Ok(())
}
