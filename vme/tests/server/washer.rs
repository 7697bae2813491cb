//! The `der-washer` program.
