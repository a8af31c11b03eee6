//! The JSON Schema of a gate and of a gates file. Its tests hold it to the parser.

pub const TEXT: &str = include_str!("schema.json");

#[cfg(test)]
mod tests;
