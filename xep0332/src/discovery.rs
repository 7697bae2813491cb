//! Asks who speaks HTTP, by service discovery (XEP-0030).

use futures::{StreamExt, stream};
use xmpp_parsers::disco::{DiscoInfoResult, DiscoItemsResult};
use xmpp_parsers::{minidom, ns};
use xmpp_wire::Stanza;

use crate::session::Answer;
use crate::{Client, Error, Jid, NS_HTTP};

const QUERIES_AT_ONCE: usize = 16;

impl Client {
    /// Whether `jid` announces XEP-0332.
    pub async fn speaks_http(&self, jid: &Jid) -> Result<bool, Error> {
        let info: DiscoInfoResult = self.query(jid, ns::DISCO_INFO).await?;
        Ok(info.features.contains(NS_HTTP))
    }

    /// Those of a server's items, such as its components, that are online and announce XEP-0332.
    pub async fn discover(&self, server: &Jid) -> Result<Vec<Jid>, Error> {
        let listed: DiscoItemsResult = self.query(server, ns::DISCO_ITEMS).await?;
        let checks = stream::iter(listed.items.into_iter().filter(|item| item.node.is_none()))
            .map(|item| async { self.speaks_http(&item.jid).await.is_ok_and(|speaks| speaks).then_some(item.jid) });
        Ok(checks.buffered(QUERIES_AT_ONCE).filter_map(std::future::ready).collect().await)
    }

    async fn query<T: TryFrom<minidom::Element>>(&self, jid: &Jid, namespace: &str) -> Result<T, Error> {
        let query = format!("<query xmlns='{namespace}'/>");
        let result = match self.ask(&self.peer(jid)?, "get", &query).await? {
            Answer::Other(xml) => Stanza::parse(xml.as_bytes()).ok().and_then(|xml| xml.root().to(ns::JABBER_CLIENT)),
            Answer::Response(_) => None,
        };
        result.ok_or_else(|| Error::invalid("the answer is not one of service discovery"))
    }
}
