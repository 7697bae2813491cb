//! The built program, driven as its users drive it: over real sockets, on a clock that the tests move.

mod access;
mod accounting;
mod arrowhead;
mod backup;
mod chain;
mod commands;
mod demo;
mod devices;
mod events;
mod failover;
mod harness;
mod identities;
mod offers;
mod orchestrator;
mod outside;
#[cfg(unix)]
mod postgres;
mod registry;
mod rounds;
mod routes;
mod storage;
#[path = "../../src/tls.rs"]
#[allow(dead_code, reason = "the tests are only ever the client")]
mod tls;
