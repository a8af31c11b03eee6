//! What is wrong with the listed files, in words.

use super::evidence::Evidence;
use super::reasons::Reasons;
use crate::dataset::flaw::{Flaw, Reason};
use crate::dataset::ledger::{Example, State};
use crate::dataset::verify::{STUCK_AFTER, Status};
use crate::digest::Scheme;
use crate::gate::kind::dataset::Verify;
use crate::human;
use crate::model::Outcome;

const ENCRYPTED: &str = "objects encrypted with SSE-KMS or SSE-C need `verify: size`";
const NO_GLOBS: &str =
    "if the download leaves files out, give its globs to `include` and `exclude`";

pub fn apply(evidence: &Evidence, listed: &Status, reasons: &mut Reasons) {
    let (spec, Status { ledger, tally, .. }) = (evidence.spec, listed);
    let name = |index| human::name(ledger.list.path(index));
    if let (Verify::Strict, Some(first)) = (spec.verify, ledger.first_weak.map(name)) {
        let others = and_others(ledger.proof.size + ledger.proof.name);
        reasons.add(Reason::fail(format!(
            "{first} has no checksum{others}, and `verify: strict` asks for one"
        )));
    }
    let bad = [
        tally.flawed,
        tally.wrong_size,
        tally.missing,
        tally.changing,
    ];
    let unknown = [tally.not_tried, tally.forbidden];
    for files in unknown.iter().chain(&bad).chain([&tally.unverified]) {
        if let Some(first) = files.first {
            reasons.add(describe(evidence, listed, first).and(&and_others(files.count)));
        }
    }
    reasons.bad_file = bad.iter().find_map(|files| Some(name(files.first?.index)));
    if let Some(shortage) = listed.shortage {
        let mut reason = Reason::new(Outcome::Unusable, shortage.to_string());
        reason.is_shortage = true;
        reasons.add(reason);
    }
    // Otherwise it would be pending for ever, and no timeout would apply.
    if let Some(first) = tally.unverified.first.filter(|_| listed.is_stuck) {
        let (name, wait) = (name(first.index), human::rough_duration(STUCK_AFTER));
        let message = format!("{name} cannot be verified: no read has returned for {wait}");
        reasons.add(Reason::fail(message));
    }
    let chooses_all = spec.include.is_empty() && spec.exclude.is_empty();
    if spec.hugging_face().is_some() && chooses_all && tally.missing.count > 0 {
        reasons.notes.push(NO_GLOBS.into());
    }
}

/// What follows the first of so many files.
pub fn and_others(count: u64) -> String {
    match count - 1 {
        0 => String::new(),
        others => format!(" (and {} more)", human::count(others)),
    }
}

fn describe(evidence: &Evidence, listed: &Status, file: Example) -> Reason {
    let list = &listed.ledger.list;
    let (path, expected) = (list.path(file.index), list.expected(file.index));
    let name = human::name(path);
    match file.state {
        State::Verified | State::Unverified => Reason::pending(format!("verifying {name}")),
        State::Changing => Reason::fail(format!("{name} is still being written")),
        State::WrongSize => {
            let at_least = expected.size.map_or("at least ", |_| "");
            let listed = human::count(expected.size.unwrap_or(expected.min_size));
            let has = format!("{name} has {} bytes", human::count(file.size));
            Reason::fail(format!("{has}, but the manifest says {at_least}{listed}"))
        }
        State::Absent(flaw) | State::Flawed(flaw) => match (flaw, &evidence.scan.misnamed) {
            (Flaw::Unreadable(fault), Some(found)) if fault.is_missing() => Reason::fail(found),
            (Flaw::Unreadable(fault), None) if fault.is_missing() => {
                Reason::flawed(&name, flaw).and(oddity(path))
            }
            _ => Reason::flawed(&name, flaw).and(&etag_advice(flaw, listed)),
        },
    }
}

/// Why a name that looks right may not be.
fn oddity(path: &[u8]) -> &'static str {
    match str::from_utf8(path) {
        _ if path.trim_ascii() != path => {
            ", and the manifest has white space at an end of its name"
        }
        Err(_) => ", and the manifest has its name in an encoding other than UTF-8",
        Ok(name) if name.contains(|c| matches!(c, '\u{300}'..='\u{36f}')) => {
            ", and the manifest has its accents as separate characters (NFD)"
        }
        Ok(_) => "",
    }
}

/// `verify: size` would release a damaged file, so it is advised only while no ETag is any good.
fn etag_advice(flaw: Flaw, Status { ledger, tally, .. }: &Status) -> String {
    let advice = match flaw {
        Flaw::Mismatch(Scheme::ETag { parts: 2.. }) => {
            "; an upload in unusual parts needs `partSize`"
        }
        Flaw::Mismatch(Scheme::ETag { .. }) | Flaw::UnknownPartSize => "",
        _ => return String::new(),
    };
    let verified = (0..ledger.list.len()).filter(|&it| ledger.slot(it).state() == State::Verified);
    let mut matched = verified.flat_map(|index| ledger.list.expected(index).digests());
    let all_were_read = tally.flawed.count + tally.verified.count == tally.total;
    match all_were_read && !matched.any(|digest| matches!(digest.scheme, Scheme::ETag { .. })) {
        true => format!("{advice}; no ETag matches, and {ENCRYPTED}"),
        false => advice.into(),
    }
}
