//! This crate and the hub together, over loopback sockets.

mod exchange;
mod flow;
mod limits;
mod logins;
mod routing;
mod strangers;
mod world;
