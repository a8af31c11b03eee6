//! nodegate keeps a new Kubernetes node tainted until its readiness checks pass.
//!
//! Data goes round one way, and `agent` is the loop that moves it:
//!
//! ```text
//! cluster -> Facts -> gate -> Gates -> check -> Verdicts -> plan -> Plan -> cluster
//! ```

#![cfg_attr(fuzzing, no_main)]

mod agent;
mod check;
mod cli;
mod cluster;
mod dataset;
mod diagnose;
mod fs;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod gate;
mod human;
mod model;
mod plan;
mod validate;

fn main() -> std::process::ExitCode {
    cli::main()
}
