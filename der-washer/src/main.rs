//! The `der-washer` program.

fn main() {}
