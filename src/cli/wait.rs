//! `nodegate wait`: attempts the checks, here, until they all pass or a gate times out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use futures_util::StreamExt;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;

use super::input::{Input, Outage, Session};
use super::progress::Display;
use super::{Answer, CannotTell, output};
use crate::gate::Gate;
use crate::gate::names::UNNAMED;
use crate::human;
use crate::model::{CheckReport, Outcome, Run, RunId, Standing};

/// Wait until a gate's checks pass, here, and show their progress
#[derive(Args)]
#[command(after_help = "\
It gives up at a gate's timeout or stallTimeout, whatever onTimeout says.

Exit codes: 0 every check passes, 1 a gate timed out, 2 a gate cannot be used or a signal came.

Examples:
  nodegate wait gate.yaml
  echo 'checks: [dataset: {path: /mnt/data, manifest: SHA256SUMS}]' | nodegate wait -
  nodegate wait /etc/nodegate/gates.yaml --gate imagenet")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
}

/// A gate, and how each of its checks stands.
type Standings<'a> = (&'a Gate, &'a [Option<Standing>]);

pub async fn run(arguments: Arguments) -> Answer {
    // PID 1 ignores signals that it has no handler for. Reading the gates can block the runtime,
    // so until that is done, the handler itself ends the process.
    let opening = Arc::new(AtomicBool::new(true));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 2, opening.clone())?;
    }
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let began = Instant::now();
    let mut session = arguments.input.open(Outage::Wait).await?;
    opening.store(false, Ordering::SeqCst);

    let mut display = Display::new(&session.gates);
    let ending = tokio::select! {
        ending = wait(&mut session, &mut display, began) => ending,
        _ = signals.next() => Err(CannotTell("stopped by a signal before the checks passed".into())),
    };
    display.finish();
    match &ending {
        Ok(Ending::Passed) => drop(output::line("every check passes")),
        Ok(Ending::TimedOut(why)) => output::error(why),
        Err(_) => {}
    }
    Ok(matches!(ending?, Ending::Passed))
}

enum Ending {
    Passed,
    TimedOut(String),
}

async fn wait(
    session: &mut Session,
    display: &mut Display,
    began: Instant,
) -> Result<Ending, CannotTell> {
    let run = |gate: &Arc<Gate>| Run {
        gate: gate.clone(),
        id: RunId::default(),
        released: false,
        looks: Default::default(),
    };
    let mut runs: Vec<Run> = session.gates.iter().map(run).collect();
    loop {
        session.runner.run(&runs);
        let verdicts = session.runner.verdicts();
        let gates: Vec<Standings> = session
            .gates
            .iter()
            .map(|gate| (&**gate, &verdicts[&gate.name].checks[..]))
            .collect();
        let reports = gates
            .iter()
            .flat_map(|(gate, standings)| gate.checks.iter().zip(*standings));
        display.show(reports.map(|(check, standing)| {
            standing
                .as_ref()
                .map(|standing| CheckReport::new(check, Some(standing)))
        }));

        refuse_unusable(&gates)?;
        if let Some(moment) = all_passing_since(&gates) {
            // The last look: what passed before that moment must pass again after it.
            let is_stale = |standing: &Standing| {
                standing.started < moment && standing.passing_since != Some(moment)
            };
            if !ask_again(&gates, is_stale, moment, &mut runs) {
                return Ok(Ending::Passed);
            }
            session.runner.run(&runs);
        }
        let limits = gates
            .iter()
            .filter(|_| !session.pause_timeouts)
            .flat_map(|&gate| limits(gate, began));
        let limit = limits.min_by_key(|limit| limit.at);
        let alarm = limit.as_ref().map(|limit| limit.at);
        if let Some(limit) = limit.filter(|limit| limit.at <= Instant::now()) {
            // What the verdicts say may be out of date, so the checks have one more chance.
            let is_stale =
                |standing: &Standing| standing.finished < limit.at && is_failing(standing);
            if !ask_again(&[limit.gate], is_stale, limit.at, &mut runs) {
                return Ok(Ending::TimedOut(limit.describe()));
            }
            session.runner.run(&runs);
        }
        match alarm.filter(|&alarm| alarm > Instant::now()) {
            Some(alarm) => {
                drop(tokio::time::timeout_at(alarm.into(), session.runner.attempted()).await)
            }
            None => session.runner.attempted().await,
        }
    }
}

fn refuse_unusable(gates: &[Standings]) -> Result<(), CannotTell> {
    for (check, standing) in gates
        .iter()
        .flat_map(|(gate, standings)| gate.checks.iter().zip(*standings))
    {
        if let Some(Standing { verdict, .. }) = standing
            && verdict.outcome == Outcome::Unusable
        {
            return Err(CannotTell(format!(
                "the check `{}` cannot be used: {}",
                check.name, verdict.message
            )));
        }
    }
    Ok(())
}

/// When the last waiting check passed, if none is waiting now.
fn all_passing_since(gates: &[Standings]) -> Option<Instant> {
    let standings = gates.iter().flat_map(|(_, standings)| *standings);
    let since = standings.map(|standing| standing.as_ref()?.passing_since);
    since.collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// Has each stale check attempted after `moment`, and gives whether there is one.
fn ask_again(
    gates: &[Standings],
    is_stale: impl Fn(&Standing) -> bool,
    moment: Instant,
    runs: &mut [Run],
) -> bool {
    let mut asked = false;
    for run in runs {
        let standings = gates.iter().filter(|(gate, _)| gate.name == run.gate.name);
        for (index, standing) in standings.flat_map(|(_, standings)| standings.iter().enumerate()) {
            if standing.as_ref().is_some_and(&is_stale) {
                run.looks.insert(index, moment);
                asked = true;
            }
        }
    }
    asked
}

/// A gate's `timeout` or `stallTimeout`.
struct Limit<'a> {
    gate: Standings<'a>,
    at: Instant,
    wording: &'static str,
    length: Duration,
}

/// None while the gate's checks are all passing or verifying: it is about to end by itself.
fn limits(gate: Standings<'_>, began: Instant) -> impl Iterator<Item = Limit<'_>> {
    let (declared, standings) = gate;
    let failing = standings.iter().flatten().any(is_failing);
    let progressed = standings
        .iter()
        .flatten()
        .filter_map(|standing| standing.progressed)
        .max();
    [
        (declared.timeout, began, "timed out after"),
        (
            declared.stall_timeout,
            progressed.unwrap_or(began),
            "made no progress for",
        ),
    ]
    .into_iter()
    .filter(move |_| failing)
    .filter_map(move |(length, from, wording)| {
        Some(Limit {
            gate,
            at: from.checked_add(length?)?,
            wording,
            length: length?,
        })
    })
}

/// A cluster check that is pending counts, or an API server that is down would mean waiting for ever.
fn is_failing(standing: &Standing) -> bool {
    match standing.verdict.outcome {
        Outcome::Pass => false,
        Outcome::Pending => standing.verdict.progress.is_none(),
        Outcome::Fail | Outcome::Unusable => true,
    }
}

impl Limit<'_> {
    fn describe(&self) -> String {
        let (gate, standings) = self.gate;
        let failing = gate
            .checks
            .iter()
            .zip(standings)
            .filter_map(|(check, standing)| {
                let standing = standing.as_ref().filter(|standing| is_failing(standing))?;
                Some(format!("{}: {}", check.name, standing.verdict.message))
            });
        let (length, failing) = (
            human::duration(self.length),
            failing.collect::<Vec<_>>().join("; "),
        );
        let subject = match gate.name.as_str() {
            UNNAMED => "the gate".to_owned(),
            name => format!("`{name}`"),
        };
        format!("{subject} {} {length}, waiting for {failing}", self.wording)
    }
}
