//! Applies every rule, in the order in which their reasons are told.

use super::evidence::Evidence;
use super::guesses;
use super::listed::{self, and_others};
use super::reasons::Reasons;
use crate::dataset::flaw::Reason;
use crate::fs::resolve::as_bytes;
use crate::human;
use crate::model::Proof;

pub fn reasons(evidence: &Evidence) -> Reasons {
    let Evidence { spec, scan, .. } = evidence;
    let mut reasons = Reasons::new(scan.list_problem.clone(), evidence.has_passed);
    if let Some(listed) = &evidence.listed {
        listed::apply(evidence, listed, &mut reasons);
    }
    if let (Some(path), Some(Err(flaw))) = (&spec.marker, scan.version.marker) {
        let name = human::name(as_bytes(path));
        reasons.add(Reason::flawed(&format!("the marker {name}"), flaw));
    }
    minimums(evidence, &mut reasons);
    inspection(evidence, &mut reasons);
    // Until the list can be read, there is no telling whether the rest will matter.
    if scan.list_problem.is_none() {
        guesses::apply(evidence, &mut reasons);
    }
    if reasons.all.is_empty() {
        match scan.doubt.clone() {
            Some(doubt) => reasons.add(doubt),
            None => proof(evidence, &mut reasons),
        }
    }
    reasons
}

fn minimums(Evidence { spec, scan, .. }: &Evidence, reasons: &mut Reasons) {
    let lack = |least: Option<u64>, found| least.unwrap_or(0).saturating_sub(found);
    if let files @ 1.. = lack(spec.min_files, scan.summary.files) {
        let aside = match (&spec.marker, spec.manifest()) {
            (None, None) => "",
            _ => " (a marker or manifest does not count)",
        };
        let message = human::files(files) + " short of minFiles" + aside;
        reasons.add(Reason::fail(message));
    }
    if let bytes @ 1.. = lack(spec.min_size, scan.summary.bytes.0) {
        reasons.add(Reason::fail(human::size(bytes) + " short of minSize"));
    }
}

fn inspection(Evidence { spec, scan, .. }: &Evidence, reasons: &mut Reasons) {
    if let Some((path, flaw)) = &scan.inspection.first_flawed {
        let first = Reason::flawed(&human::name(path), *flaw);
        reasons.add(first.and(&and_others(scan.inspection.flawed)));
    }
    let gap = scan.inspection.series.first_gap();
    reasons.all.extend(gap.map(Reason::fail));
    // A list names the files that are missing, and those that it has may all be ignored.
    if spec.inspect && spec.list.is_none() && scan.summary.files == 0 {
        reasons.add(Reason::fail("the dataset has no file"));
    }
}

/// `9 proved by checksum, 3 by size`
fn proof(evidence: &Evidence, reasons: &mut Reasons) {
    let proof = reasons.proof.insert(Proof::default());
    let Some(ledger) = evidence.listed.as_ref().map(|listed| listed.ledger) else {
        proof.unlisted = evidence.scan.summary.files;
        return;
    };
    *proof = ledger.proof;
    let by_name = match ledger.reads_files {
        true => "name and format",
        false => "name only",
    };
    let mut words = format!("{} proved by checksum", human::count(proof.checksum));
    for (files, how) in [(proof.size, "size"), (proof.name, by_name)] {
        if files > 0 {
            words += &format!(", {} by {how}", human::count(files));
        }
    }
    reasons.notes.push(words);
}
