//! `file`: a path or a glob exists, or does not.

mod search;

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::tools::paths::{self, Paths};
use super::tools::{boot, sizes::at_least};
use super::{Attempt, Context, Probe};
use crate::fs::resolve::Target;
use crate::fs::stat::WallTime;
use crate::fs::threads::{self, Abandoned};
use crate::fs::watch::{Change, Watch};
use crate::gate::kind::host;
use crate::gate::limits::CONTAINS_BYTES;
use crate::model::{Outcome, Verdict};
use search::Search;

pub struct File {
    spec: Arc<host::File>,
    context: Context,
    wake: Arc<Notify>,
    watch: Option<Watch>,
}

impl File {
    pub fn new(spec: host::File, context: Context, wake: Arc<Notify>) -> Self {
        Self {
            spec: Arc::new(spec),
            context,
            wake,
            watch: None,
        }
    }
}

impl Probe for File {
    fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
        let (spec, context, wake) = (self.spec.clone(), self.context.clone(), self.wake.clone());
        let searched = threads::run(format!("{spec:?}"), move |abandoned| {
            let search = match Paths::toward(&spec.path, &context) {
                Ok(paths) => Search::new(&spec.path, paths),
                Err(verdict) => return (verdict, None),
            };
            // Before the search, so that nothing can arrive unseen in between.
            let watch = watch(&search, wake);
            (evaluate(&spec, &search, abandoned), watch)
        });
        Box::pin(async {
            let searched = searched.await;
            let (verdict, watch) = searched.unwrap_or_else(|shortage| (shortage.into(), None));
            self.watch = watch;
            verdict
        })
    }
}

/// Wakes the check early. Polling alone is correct, so a failure here is ignored.
fn watch(search: &Search, wake: Arc<Notify>) -> Option<Watch> {
    let (directory, names) = search.next_change()?;
    let watch = Watch::new(&directory.fd, Change::ENTRIES, move |event| {
        if event.name.is_empty() || names.matches(&String::from_utf8_lossy(event.name)) {
            wake.notify_one();
        }
    });
    watch.ok()
}

fn evaluate(spec: &host::File, search: &Search, abandoned: &Abandoned) -> Verdict {
    let mut good = 0;
    let mut last = None;
    let mut obstacle: Option<Verdict> = None;
    search.each_match(abandoned, &mut |found| {
        match found.and_then(|found| meets(spec, &found).map(|()| found.path())) {
            Ok(path) => (good, last) = (good + 1, Some(path)),
            Err(verdict) if obstacle.is_none() || verdict.outcome == Outcome::Unusable => {
                obstacle = Some(verdict)
            }
            Err(_) => {}
        }
        if good >= spec.min_count {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let nothing = if search.is_glob() {
        "nothing matches"
    } else {
        "does not exist"
    };
    match (spec.absent, last, obstacle) {
        (true, Some(path), _) => Verdict::fail(format!("{} is still there", path.display())),
        (true, None, obstacle) => obstacle.unwrap_or_else(|| Verdict::pass(nothing)),
        (false, ..) if good >= spec.min_count && good == 1 => Verdict::pass("exists"),
        (false, ..) if good >= spec.min_count => Verdict::pass(format!("at least {good} match")),
        (false, _, obstacle) if spec.min_count == 1 => {
            obstacle.unwrap_or_else(|| Verdict::fail(nothing))
        }
        (false, _, None) => Verdict::fail(format!("{good} of {} matches", spec.min_count)),
        (false, _, Some(why)) => Verdict::new(
            why.outcome,
            format!("{good} of {} matches; {}", spec.min_count, why.message),
        ),
    }
}

fn meets(spec: &host::File, found: &Target) -> Result<(), Verdict> {
    let path = found.path();
    let short = |why: &str| Err(Verdict::fail(format!("{} {why}", path.display())));
    if spec.min_size.is_some() && !found.stat.is_file() {
        return short("is not a regular file, so it has no size");
    }
    at_least(
        found.stat.size,
        spec.min_size,
        &format!("in {}", path.display()),
    )?;
    // A copy may keep its source's mtime. The ctime would not do: `chmod` or a relabelling moves it.
    let in_this_boot =
        |time: WallTime| boot::is_since(Timestamp::from_nanosecond(time.0.into()).ok());
    if spec.since_boot
        && !in_this_boot(found.stat.mtime)
        && !found.birth_time().is_some_and(in_this_boot)
    {
        return short("was made and last modified before this boot");
    }
    if let Some(wanted) = &spec.contains
        && memchr::memmem::find(&paths::read(found, CONTAINS_BYTES)?, wanted.as_bytes()).is_none()
    {
        return short("does not contain the wanted text in its first 1 MiB");
    }
    Ok(())
}
