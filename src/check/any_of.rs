//! `anyOf`: one of several kinds passes.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;

use super::{Attempt, Context, Probe, attempt_in_time, probe};
use crate::gate::Kind;
use crate::model::{Outcome, Verdict};

pub struct AnyOf {
    members: Vec<(String, Box<dyn Probe>)>,
}

impl AnyOf {
    pub fn new(members: &[Kind], context: &Context, wake: &Arc<Notify>) -> Self {
        Self {
            members: members
                .iter()
                .map(|kind| (kind.default_name(), probe(kind, context, wake)))
                .collect(),
        }
    }
}

impl Probe for AnyOf {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        let mut attempts = FuturesUnordered::new();
        for (index, (name, member)) in self.members.iter_mut().enumerate() {
            attempts.push(async move {
                let verdict = attempt_in_time(member.as_mut(), attempt).await;
                (
                    index,
                    Verdict {
                        message: format!("{name}: {}", verdict.message),
                        ..verdict
                    },
                )
            });
        }
        Box::pin(async move {
            let mut verdicts = Vec::new();
            while let Some((index, verdict)) = attempts.next().await {
                // The first pass settles it, so a member that hangs delays nothing.
                if verdict.outcome == Outcome::Pass {
                    return verdict;
                }
                verdicts.push((index, verdict));
            }
            verdicts.sort_by_key(|(index, _)| *index);
            none_passed(
                &verdicts
                    .into_iter()
                    .map(|(_, verdict)| verdict)
                    .collect::<Vec<_>>(),
            )
        })
    }

    fn keeps_time(&self) -> bool {
        true
    }
}

/// It is a `Fail`, which can time out or hold a node again, only when every member is.
fn none_passed(verdicts: &[Verdict]) -> Verdict {
    let any = |outcome: &Outcome| verdicts.iter().any(|verdict| verdict.outcome == *outcome);
    let messages: Vec<&str> = verdicts
        .iter()
        .map(|verdict| verdict.message.as_str())
        .collect();
    Verdict {
        outcome: [Outcome::Unusable, Outcome::Pending]
            .into_iter()
            .find(any)
            .unwrap_or(Outcome::Fail),
        message: format!("none passes ({})", messages.join("; ")),
        progress: verdicts.iter().find_map(|verdict| verdict.progress),
        activity: verdicts
            .iter()
            .filter_map(|verdict| verdict.activity)
            .reduce(u64::wrapping_add),
    }
}
