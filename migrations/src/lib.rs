//! The schema of each vme service, and its database.
