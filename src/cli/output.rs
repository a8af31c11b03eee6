//! Printing that survives a closed pipe, as in `nodegate status | head`.

use std::io::Write;

use clap::ValueEnum;
use console::StyledObject;
use serde::Serialize;

use crate::model::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// Prints one line. Returns false once nobody reads them.
pub fn line(text: &str) -> bool {
    writeln!(std::io::stdout(), "{text}").is_ok()
}

pub fn json(value: &impl Serialize) -> bool {
    serde_json::to_string_pretty(value).is_ok_and(|text| line(&text))
}

/// A verdict's name, in colour and in a column.
pub fn verdict(outcome: Outcome) -> StyledObject<String> {
    let label = console::style(format!("{:<8}", format!("{outcome:?}")));
    match outcome {
        Outcome::Pass => label.green(),
        Outcome::Pending => label.yellow(),
        Outcome::Fail | Outcome::Unusable => label.red(),
    }
}

pub fn error(text: &str) {
    let label = console::style("error:").for_stderr().red().bold();
    let _ = writeln!(std::io::stderr(), "{label} {}", harmless(text));
}

/// `1 gate`, `2 gates`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Someone else's text, with nothing that a terminal would act on.
pub fn harmless(text: &str) -> String {
    crate::model::human::line(text, usize::MAX)
}
