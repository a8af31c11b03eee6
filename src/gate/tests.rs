//! What people write, and what the parser makes of it.
