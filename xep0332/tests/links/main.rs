//! This crate with the hub, Prosody and ejabberd, over loopback sockets.

mod engines;
mod exchange;
mod flow;
mod limits;
mod logins;
mod routing;
mod slow;
mod strangers;
mod world;
