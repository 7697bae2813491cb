//! Settlement and statements.
