//! The planner against a simulated Node and clock, so that hours take milliseconds.

mod auto_tainting;
mod deleting;
mod holding_again;
mod labelling;
mod last_look;
mod passing;
mod promises;
mod properties;
mod releasing;
mod replacing;
mod simulation;
mod telling;
mod timing_out;
mod waiting;
mod world;
