//! The runner on a paused clock, with probes that do as they are told. Times are in milliseconds.

use std::cell::RefCell;
use std::sync::Mutex;

use futures_util::future::BoxFuture;

use super::*;
use crate::gate::{Variables, parse};
use crate::model::{Facts, Outcome, Verdict};

thread_local! {
    /// Every probe that this test's runner has made, oldest first.
    static PUPPETS: RefCell<Vec<Puppet>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone)]
struct Puppet {
    script: Arc<Mutex<Script>>,
    wake: Arc<Notify>,
}

struct Script {
    outcome: Outcome,
    takes: u64,
    attempts: Vec<(Instant, Attempt)>,
}

impl Probe for Puppet {
    fn attempt(&mut self, attempt: Attempt) -> BoxFuture<'_, Verdict> {
        let mut script = self.script.lock().unwrap();
        script.attempts.push((now(), attempt));
        let (outcome, takes) = (script.outcome, script.takes);
        Box::pin(async move {
            if takes > 0 {
                tokio::time::sleep(Duration::from_millis(takes)).await;
            }
            Verdict::new(outcome, "as told")
        })
    }
}

fn make_puppet(_: &Kind, _: &Context, wake: &Arc<Notify>) -> Box<dyn Probe> {
    let script = Script {
        outcome: Outcome::Pass,
        takes: 0,
        attempts: Vec::new(),
    };
    let puppet = Puppet {
        script: Arc::new(Mutex::new(script)),
        wake: wake.clone(),
    };
    PUPPETS.with_borrow_mut(|puppets| puppets.push(puppet.clone()));
    Box::new(puppet)
}

fn puppet(index: usize) -> Puppet {
    PUPPETS.with_borrow(|puppets| puppets[index].clone())
}

fn tell(index: usize, outcome: Outcome, takes: u64) {
    let puppet = puppet(index);
    let mut script = puppet.script.lock().unwrap();
    (script.outcome, script.takes) = (outcome, takes);
}

const FOR_EVER: u64 = 1 << 30;

/// A runner with one gate.
struct Rig {
    runner: Runner,
    run: Run,
    facts: watch::Sender<Facts>,
    began: Instant,
}

fn gate(checks: &str) -> Arc<crate::gate::Gate> {
    let text = format!("checks: [{checks}]");
    Arc::new(parse::from_text("gate", &text, &Variables::default()).unwrap())
}

impl Rig {
    fn new(checks: &str) -> Self {
        PUPPETS.take();
        let facts = watch::Sender::new(Facts::unknown(now()));
        let mut rig = Self {
            runner: Runner {
                make_probe: make_puppet,
                ..Runner::new(Context::new(None, facts.subscribe()))
            },
            run: Run {
                gate: gate(checks),
                id: RunId::of(1),
                released: false,
                looks: BTreeMap::new(),
                recall: Default::default(),
            },
            facts,
            began: now(),
        };
        rig.order(|_| {});
        rig
    }

    fn order(&mut self, change: impl FnOnce(&mut Run)) {
        change(&mut self.run);
        self.runner.run(std::slice::from_ref(&self.run));
    }

    fn look(&mut self, index: usize) {
        self.order(|run| run.looks = [(index, now())].into());
    }

    async fn until(&self, time: u64) {
        tokio::time::sleep_until((self.began + Duration::from_millis(time)).into()).await;
    }

    /// When each attempt of a probe began.
    fn attempts(&self, index: usize) -> Vec<u128> {
        let puppet = puppet(index);
        let script = puppet.script.lock().unwrap();
        let since_start = |(at, _): &(Instant, _)| (*at - self.began).as_millis();
        script.attempts.iter().map(since_start).collect()
    }

    fn standing(&self, index: usize) -> Option<Standing> {
        self.runner.verdicts()["gate"].checks[index].clone()
    }

    fn is_passing(&self) -> bool {
        self.standing(0).unwrap().passing_since.is_some()
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_is_attempted_at_once_and_then_at_its_interval() {
    let rig = Rig::new("file: /a, {file: /b, interval: 700ms}");
    assert_eq!(rig.standing(0), None);
    rig.until(2500).await;
    assert_eq!(rig.attempts(0), [0, 1000, 2000]);
    assert_eq!(rig.attempts(1), [0, 700, 1400, 2100]);
}

#[tokio::test(start_paused = true)]
async fn the_interval_runs_from_the_end_of_an_attempt() {
    let rig = Rig::new("file: /a");
    tell(0, Outcome::Fail, 3000);
    rig.until(9000).await;
    assert_eq!(rig.attempts(0), [0, 4000, 8000]);
}

#[tokio::test(start_paused = true)]
async fn after_release_only_a_check_with_no_interval_of_its_own_slows_down() {
    let mut rig = Rig::new("file: /a, {file: /b, interval: 4s}");
    rig.until(1500).await;
    rig.order(|run| run.released = true);
    rig.until(12_500).await;
    assert_eq!(rig.attempts(0), [0, 1000, 11_000]);
    assert_eq!(rig.attempts(1), [0, 4000, 8000, 12_000]);
}

#[tokio::test(start_paused = true)]
async fn passes_count_only_in_a_row_and_anything_else_undoes_them() {
    for interruption in [Outcome::Fail, Outcome::Pending, Outcome::Unusable] {
        let rig = Rig::new("{file: /a, successThreshold: 3}");
        rig.until(1500).await;
        assert!(!rig.is_passing());
        rig.until(2500).await;
        assert!(rig.is_passing());
        tell(0, interruption, 0);
        rig.until(3500).await;
        assert!(!rig.is_passing());
        tell(0, Outcome::Pass, 0);
        rig.until(5500).await;
        assert!(!rig.is_passing());
        rig.until(6500).await;
        assert!(rig.is_passing());
    }
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_brings_a_change_at_once() {
    let rig = Rig::new("{file: /a, interval: 1h}");
    tell(0, Outcome::Fail, 0);
    rig.until(300).await;
    tell(0, Outcome::Pass, 0);
    puppet(0).wake.notify_one();
    rig.until(301).await;
    assert!(rig.is_passing());
    assert_eq!(rig.attempts(0), [0, 300]);
}

#[tokio::test(start_paused = true)]
async fn wake_ups_and_looks_neither_hasten_nor_delay_a_streak() {
    for outcome in [Outcome::Pass, Outcome::Fail] {
        let mut rig = Rig::new("{file: /a, successThreshold: 3}");
        tell(0, outcome, 0);
        for time in (25..3000).step_by(50) {
            rig.until(time).await;
            assert_eq!(u64::from(rig.standing(0).unwrap().streak), 1 + time / 1000);
            assert_eq!(rig.is_passing(), outcome == Outcome::Pass && time > 2000);
            if time % 100 == 25 {
                puppet(0).wake.notify_one();
            } else {
                rig.look(0);
            }
        }
        assert!(rig.attempts(0).len() >= 60);
    }
}

#[tokio::test(start_paused = true)]
async fn a_storm_of_wake_ups_is_spaced_out_and_more_so_for_a_costly_probe() {
    let rig = Rig::new("file: /cheap, file: /costly");
    tell(1, Outcome::Fail, 20);
    for time in 1..=45 {
        rig.until(time).await;
        (0..2).for_each(|index| puppet(index).wake.notify_one());
    }
    assert_eq!(rig.attempts(0), [0, 10, 20, 30, 40]);
    assert_eq!(rig.attempts(1), [0, 40]);
}

#[tokio::test(start_paused = true)]
async fn a_wake_up_during_an_attempt_is_not_lost() {
    let rig = Rig::new("{file: /a, interval: 1h}");
    tell(0, Outcome::Fail, 100);
    rig.until(50).await;
    puppet(0).wake.notify_one();
    rig.until(5000).await;
    assert_eq!(rig.attempts(0), [0, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_costly_probe_that_was_pending_is_attempted_as_soon_as_it_wakes() {
    let rig = Rig::new("{file: /a, interval: 1h}");
    tell(0, Outcome::Pending, 3000);
    rig.until(3050).await;
    tell(0, Outcome::Pass, 0);
    puppet(0).wake.notify_one();
    rig.until(9000).await;
    assert_eq!(rig.attempts(0), [0, 3050]);
}

#[tokio::test(start_paused = true)]
async fn new_facts_wake_only_the_checks_that_read_them() {
    let rig = Rig::new("label: gpu, anyOf: [file: /a, label: gpu], file: /a");
    rig.until(200).await;
    rig.facts.send_modify(|_| {});
    rig.until(300).await;
    rig.facts.send_modify(|facts| facts.changed = now());
    rig.until(900).await;
    assert_eq!(rig.attempts(0), [0, 300]);
    assert_eq!(rig.attempts(1), [0, 300]);
    assert_eq!(rig.attempts(2), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_look_is_one_urgent_attempt_of_that_check_alone() {
    let mut rig = Rig::new("file: /a, file: /b");
    rig.until(300).await;
    rig.look(1);
    rig.until(400).await;
    rig.order(|_| {});
    rig.until(1100).await;
    assert_eq!(rig.attempts(0), [0, 1000]);
    assert_eq!(rig.attempts(1), [0, 300, 1000]);
    let attempts = puppet(1).script.lock().unwrap().attempts.clone();
    let urgent: Vec<_> = attempts.iter().map(|(_, attempt)| attempt.urgent).collect();
    assert_eq!(urgent, [false, true, false]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_began_before_a_look_does_not_answer_it() {
    let mut rig = Rig::new("file: /a");
    tell(0, Outcome::Pass, 200);
    rig.until(100).await;
    rig.look(0);
    rig.until(900).await;
    assert_eq!(rig.attempts(0), [0, 200]);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_keeps_the_probe_and_discards_verdict_and_streak() {
    let mut rig = Rig::new("{file: /a, successThreshold: 2}");
    rig.until(1500).await;
    assert!(rig.is_passing());
    rig.order(|run| run.id = RunId::of(2));
    assert_eq!(rig.standing(0), None);
    rig.until(1600).await;
    assert!(!rig.is_passing());
    assert_eq!(rig.attempts(0), [0, 1000, 1500]);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_neither_waits_for_nor_inherits_an_attempt_under_way() {
    let mut rig = Rig::new("file: /a");
    tell(0, Outcome::Pass, 400);
    rig.until(100).await;
    tell(0, Outcome::Fail, 0);
    rig.order(|run| run.id = RunId::of(2));
    rig.until(500).await;
    assert_eq!(rig.attempts(0), [0, 100]);
    assert_eq!(rig.standing(0).unwrap().verdict.outcome, Outcome::Fail);
}

#[tokio::test(start_paused = true)]
async fn checks_that_are_edited_away_or_no_longer_asked_for_stop() {
    let mut rig = Rig::new("file: /gone, file: /kept");
    rig.until(500).await;
    rig.order(|run| (run.gate, run.id) = (gate("file: /kept, file: /new"), RunId::of(2)));
    rig.until(1600).await;
    rig.runner.run(&[]);
    rig.until(9000).await;
    assert_eq!(rig.attempts(0), [0]);
    assert_eq!(rig.attempts(1), [0, 500, 1500]);
    assert_eq!(rig.attempts(2), [500, 1500]);
    assert!(rig.runner.verdicts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_hung_check_fails_at_its_timeout_and_delays_no_other() {
    let rig = Rig::new("{file: /hung, attemptTimeout: 2500ms}, file: /a");
    tell(0, Outcome::Pass, FOR_EVER);
    rig.until(2400).await;
    assert_eq!(rig.standing(0), None);
    rig.until(3600).await;
    assert_eq!(
        rig.standing(0).unwrap().verdict,
        Verdict::fail("no answer within 2s500ms")
    );
    assert_eq!(rig.attempts(0), [0, 3500]);
    assert_eq!(rig.attempts(1), [0, 1000, 2000, 3000]);
}

#[tokio::test(start_paused = true)]
async fn a_pass_does_not_outlive_an_attempt_that_hangs() {
    let rig = Rig::new("file: /a");
    rig.until(500).await;
    tell(0, Outcome::Pass, FOR_EVER);
    rig.until(6001).await;
    assert!(!rig.is_passing());
}
