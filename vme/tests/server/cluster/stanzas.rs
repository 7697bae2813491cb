//! Stanzas past the limits, from a home that writes its own XML.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine as _};
use sasl::{
    client::{Mechanism, mechanisms::Scram},
    common::{
        ChannelBinding,
        scram::{Sha1, Sha256},
    },
};
use test_servers::{DOMAIN, Engine, Prosody};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use xep0332::Login;

use super::{
    home::Home,
    rig::{Cluster, TOGETHER},
};

const HEADER: &str = "<stream:stream xmlns='jabber:client' xmlns:stream='http://etherx.jabber.org/streams' \
    to='vme.localhost' version='1.0'>";
const SASL: &str = "xmlns='urn:ietf:params:xml:ns:xmpp-sasl'";

/// Sends XML, and reads until the answer holds `end`.
async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), xml: &str, end: &str) -> String {
    stream.write_all(xml.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    let mut answer = Vec::new();
    while !String::from_utf8_lossy(&answer).contains(end) {
        assert!(stream.read_buf(&mut answer).await.unwrap() > 0, "{}", String::from_utf8_lossy(&answer));
    }
    String::from_utf8(answer).unwrap()
}

async fn log_in(login: Login) -> TlsStream<TcpStream> {
    let Login::Client { server, jid, password, tls } = login else { panic!("a home is a client") };
    let mut plain = TcpStream::connect(server).await.unwrap();
    ask(&mut plain, HEADER, "</stream:features>").await;
    ask(&mut plain, "<starttls xmlns='urn:ietf:params:xml:ns:xmpp-tls'/>", "/>").await;
    let mut stream = TlsConnector::from(tls).connect(DOMAIN.try_into().unwrap(), plain).await.unwrap();
    let (features, name) = (ask(&mut stream, HEADER, "</stream:features>").await, jid.node().unwrap().as_str());

    let mut scram: Box<dyn Mechanism> = match features.contains("SCRAM-SHA-256") {
        true => Box::new(Scram::<Sha256>::new(name, password, ChannelBinding::None).unwrap()),
        false => Box::new(Scram::<Sha1>::new(name, password, ChannelBinding::None).unwrap()),
    };
    let greeting = BASE64.encode(scram.initial());
    let auth = format!("<auth {SASL} mechanism='{}'>{greeting}</auth>", scram.name());
    let challenge = ask(&mut stream, &auth, "</challenge>").await;
    let challenge = BASE64.decode(challenge.split(['>', '<']).nth(2).unwrap()).unwrap();
    let response = format!("<response {SASL}>{}</response>", BASE64.encode(scram.response(&challenge).unwrap()));
    ask(&mut stream, &response, "</success>").await;
    ask(&mut stream, HEADER, "</stream:features>").await;
    ask(&mut stream, "<iq type='set' id='0'><bind xmlns='urn:ietf:params:xml:ns:xmpp-bind'/></iq>", "</iq>").await;
    stream
}

async fn awkward_stanzas_disturb_nobody(engine: Option<Engine>) {
    let mut cluster = Cluster::start(TOGETHER, engine).await;
    let neighbour = Home::enroll(&mut cluster, "neighbour", &[]).await.caller();
    cluster.enroll("sender", &[]);
    let mut sender = log_in(cluster.site.login("sender", "raw", &cluster.site.xmpp)).await;
    let request = |content: &str| {
        let request =
            format!("<req xmlns='urn:xmpp:http' method='GET' resource='/flexoffers' version='1.1'>{content}</req>");
        format!("<iq type='set' id='1' to='aggregator.{DOMAIN}'>{request}</iq>")
    };
    let sending = async {
        for content in [format!("<a b='{}'/>", "x".repeat(9000)), "<a>".repeat(20_000) + &"</a>".repeat(20_000)] {
            let refusal = ask(&mut sender, &request(&format!("<data><xml>{content}</xml></data>")), "</iq>").await;
            assert!(refusal.contains("<policy-violation"), "{refusal}");
            let answer = ask(&mut sender, &request(""), "</iq>").await;
            assert!(answer.contains("statusCode='200'"), "{answer}");
        }
    };
    let calling = async {
        loop {
            neighbour.get("/aggregator/flexoffers").await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = sending => {}
        () = calling => {}
    }
    neighbour.get("/aggregator/flexoffers").await;
    cluster.assert_no_link_broke();
}

#[tokio::test(flavor = "multi_thread")]
async fn awkward_stanzas_disturb_nobody_on_the_hub() {
    awkward_stanzas_disturb_nobody(None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody"]
async fn awkward_stanzas_disturb_nobody_on_prosody() {
    awkward_stanzas_disturb_nobody(Some(Prosody)).await;
}
