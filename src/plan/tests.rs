//! The planner against a simulated Node and clock.
