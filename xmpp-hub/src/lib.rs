//! An embeddable XMPP server that authenticates and routes.
