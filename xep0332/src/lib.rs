//! HTTP over XMPP (XEP-0332) for tower services and clients.
