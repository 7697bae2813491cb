//! Several processes, outside XMPP servers, and what can go wrong between them.

mod apart;
mod books;
mod engines;
mod home;
mod kills;
mod network;
mod rig;
mod stanzas;
mod stopping;
