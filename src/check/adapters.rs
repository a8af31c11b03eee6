//! Makes a [`Probe`] of a function, for the kinds that remember nothing between attempts.

use std::fmt::Debug;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::{Attempt, Context, Probe, ProbeResult, attempt_in_time, verdict_of};
use crate::fs::{Shortage, resources, threads};
use crate::model::{Facts, Outcome, Verdict};

/// How long an attempt waits for its turn before it says what is lacking, unless its own
/// timeout is longer.
const LONGEST_QUEUE: Duration = Duration::from_secs(15);

/// One permit for each attempt that may be under way. Attempts take turns, so that they leave
/// descriptors for the API server's connection and for `/healthz`.
static DESCRIPTOR_TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
    const RESERVED: u64 = 64;
    const PER_ATTEMPT: u64 = 8;
    let turns = resources::descriptor_limit().saturating_sub(RESERVED) / PER_ATTEMPT;
    Semaphore::new(turns.clamp(1, 1 << 20) as usize)
});

/// For a kind that only reads what the watches have brought.
pub fn from_facts<Spec: Send + 'static>(
    spec: Spec,
    context: &Context,
    attempt: fn(&Spec, &Facts) -> ProbeResult,
) -> Box<dyn Probe> {
    let facts = context.facts.clone();
    // The facts are read when the attempt is polled, not when it is made.
    struct FromFacts<F>(F);
    impl<F: FnMut() -> ProbeResult + Send> Probe for FromFacts<F> {
        fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
            Box::pin(async { verdict_of(self.0()) })
        }
    }
    Box::new(FromFacts(move || attempt(&spec, &facts.borrow())))
}

/// For a kind whose attempt never blocks its thread.
pub fn from_async<Spec, Work>(
    spec: Spec,
    context: &Context,
    attempt: impl Fn(Arc<Spec>, Context) -> Work + Send + 'static,
) -> Box<dyn Probe>
where
    Spec: Send + Sync + 'static,
    Work: Future<Output = ProbeResult> + Send + 'static,
{
    struct FromAsync<F>(F);
    impl<F, Work> Probe for FromAsync<F>
    where
        F: Fn() -> Work + Send,
        Work: Future<Output = ProbeResult> + Send + 'static,
    {
        fn attempt(&mut self, _: Attempt) -> BoxFuture<'_, Verdict> {
            let work = self.0();
            Box::pin(async { verdict_of(work.await) })
        }
    }
    let (spec, context) = (Arc::new(spec), context.clone());
    rationed(FromAsync(move || attempt(spec.clone(), context.clone())))
}

/// For a kind whose attempt may block, or hang for ever.
pub fn on_thread<Spec: Debug + Send + Sync + 'static>(
    spec: Spec,
    context: &Context,
    attempt: fn(&Spec, &Context) -> ProbeResult,
) -> Box<dyn Probe> {
    from_async(spec, context, move |spec, context| async move {
        threads::run(format!("{spec:?}"), move |_| attempt(&spec, &context)).await?
    })
}

/// For a probe that opens files or sockets.
pub fn rationed(probe: impl Probe + 'static) -> Box<dyn Probe> {
    taking_turns(Box::new(probe), &DESCRIPTOR_TURNS, Shortage::Descriptors)
}

/// Each attempt first waits for one of `turns`, which ration what `shortage` names.
pub fn taking_turns(
    probe: Box<dyn Probe>,
    turns: &'static Semaphore,
    shortage: Shortage,
) -> Box<dyn Probe> {
    Box::new(TakingTurns {
        probe,
        turns,
        shortage,
    })
}

struct TakingTurns {
    probe: Box<dyn Probe>,
    turns: &'static Semaphore,
    shortage: Shortage,
}

impl Probe for TakingTurns {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        Box::pin(async move {
            let Ok(_turn) =
                tokio::time::timeout(attempt.timeout.max(LONGEST_QUEUE), self.turns.acquire())
                    .await
            else {
                return self.shortage.into();
            };
            let verdict = attempt_in_time(self.probe.as_mut(), attempt).await;
            // The resolver and the process list do not say when they could not open a file.
            match (verdict.outcome == Outcome::Fail).then(Shortage::now) {
                Some(Some(shortage)) => shortage.into(),
                _ => verdict,
            }
        })
    }

    /// The wait for a turn is not part of the attempt's time.
    fn keeps_time(&self) -> bool {
        true
    }
}
