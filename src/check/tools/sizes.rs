//! Compares a size with a minimum.

use crate::human;
use crate::model::Verdict;

/// `what` follows the size in the message: `2.0 GiB free, less than 3.0 GiB`.
pub fn at_least(bytes: u64, wanted: Option<u64>, what: &str) -> Result<(), Verdict> {
    let Some(wanted) = wanted.filter(|wanted| bytes < *wanted) else {
        return Ok(());
    };
    let (has, needs) = (human::size(bytes), human::size(wanted));
    Err(Verdict::fail(if has == needs {
        format!("{bytes} B {what}, less than {wanted} B")
    } else {
        format!("{has} {what}, less than {needs}")
    }))
}
