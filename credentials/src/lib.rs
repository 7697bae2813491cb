//! The folder of credentials that `vme enroll` writes.
