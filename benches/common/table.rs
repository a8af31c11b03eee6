//! Results as a Markdown table, a row at a time.

use std::time::Duration;

use super::{MIB, cores};

pub fn begin(title: &str) {
    println!("{title}, on {} cores\n", cores());
    println!("| work | nodegate | baseline | result | goal | met |\n|---|---|---|---|---|---|");
}

pub fn row(work: &str, ours: &str, baseline: &str, result: &str, goal: &str, met: bool) {
    let met = if met { "yes" } else { "NO" };
    println!("| {work} | {ours} | {baseline} | {result} | {goal} | {met} |");
}

/// A row with no goal.
pub fn note(work: &str, ours: &str, baseline: &str, result: &str) {
    println!("| {work} | {ours} | {baseline} | {result} | | |");
}

/// A row whose goal is to be `goal` times as fast as the baseline.
pub fn race(work: &str, ours: Duration, (name, theirs): (&str, Duration), goal: f64) {
    let ratio = theirs.div_duration_f64(ours);
    let (baseline, result) = (
        format!("{name}: {}", time(theirs)),
        format!("{ratio:.2}x as fast"),
    );
    row(
        work,
        &time(ours),
        &baseline,
        &result,
        &format!("{goal}x"),
        ratio >= goal,
    );
}

pub fn time(duration: Duration) -> String {
    match duration.as_millis() {
        ..100 => format!("{:.1} ms", duration.as_secs_f64() * 1000.0),
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{:.2} s", duration.as_secs_f64()),
    }
}

pub fn mib(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / MIB as f64)
}
