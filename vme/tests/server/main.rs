//! The built program, driven as its users drive it: over real sockets, on a clock that the tests move.

mod access;
mod backup;
mod chain;
mod commands;
mod demo;
mod devices;
mod harness;
mod offers;
mod outside;
#[cfg(unix)]
mod postgres;
mod rounds;
mod storage;
#[path = "../../src/tls.rs"]
#[allow(dead_code, reason = "the tests are only ever the client")]
mod tls;
