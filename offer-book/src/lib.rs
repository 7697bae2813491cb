//! The offer book.
