//! Certificates, and the life of an identity.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use reqwest::{Certificate, Client, Identity, tls::TlsInfo};
use serde_json::json;

use crate::harness::{Caller, Server, assert_fails, at, eventually, shiftable, stamp, stdout_of};

/// Trusts the authority in `ca`, and shows the certificate in the folder `own`.
fn https(server: &Server, ca: &str, own: Option<&str>) -> Client {
    let read = |name: &str| fs::read(server.path(name)).unwrap();
    let builder =
        Client::builder().no_proxy().tls_info(true).tls_certs_only([Certificate::from_pem(&read(ca)).unwrap()]);
    let builder = own.into_iter().fold(builder, |builder, own| {
        let pem = [read(&format!("{own}/cert.pem")), read(&format!("{own}/key.pem"))].concat();
        builder.identity(Identity::from_pem(&pem).unwrap())
    });
    builder.build().unwrap()
}

async fn status(client: &Client, server: &Server, path: &str) -> u16 {
    client.get(format!("{}{path}", server.https)).send().await.unwrap().status().as_u16()
}

async fn shown_certificate(server: &Server, ca: &str) -> Vec<u8> {
    let response = https(server, ca, None).get(format!("{}/health", server.https)).send().await.unwrap();
    response.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().into()
}

async fn is_cut_off(caller: &Caller) {
    assert_ne!(caller.call("GET", "/market/prices", "").await.0, 200);
    let Caller::Xmpp(link) = caller else { return };
    eventually("its connection is closed", async || link.jid().is_none()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rotating_and_revoking_end_all_three_secrets_at_once() {
    let mut server = Server::start_with(&["--log", "trace"]);
    let mut secrets = vec![fs::read_to_string(server.path("vme-data/operator.token")).unwrap().trim().to_owned()];
    server.enroll("home-1", "home", "=north");
    server.grant("home-1", "market", "grid").await;
    for action in [&["--rotate", "--out", "home-1"][..], &["--revoke"]] {
        let (by_token, by_xmpp) = (server.http_as("home-1"), server.xmpp_as("home-1", "box").await.0);
        let by_certificate = https(&server, "home-1/ca.pem", Some("home-1"));
        secrets.extend(["token", "password"].map(|key| server.credential("home-1", key)));
        secrets.push(fs::read_to_string(server.path("home-1/key.pem")).unwrap().lines().nth(2).unwrap().into());
        by_token.get("/market/grid").await;
        by_xmpp.get("/market/grid").await;
        assert_eq!(status(&by_certificate, &server, "/market/grid").await, 200);
        assert_eq!(status(&by_certificate, &server, "/aggregator/rounds").await, 403);
        let list = stdout_of(&mut server.command(&["enroll", "--list"]));
        assert!(list.contains("\nhome-1,home,'=north,home-1@vme.localhost,20"), "{list}");

        stdout_of(server.command(&["enroll", "home-1"]).args(action));
        is_cut_off(&by_xmpp).await;
        is_cut_off(&by_token).await;
        assert_eq!(status(&by_certificate, &server, "/market/grid").await, 401);
    }
    let log = server.log();
    assert!(log.contains("TRACE") || log.contains("DEBUG"));
    assert!(secrets.iter().all(|secret| !log.contains(secret)));

    let revoked = server.credential("home-1", "token");
    server.restart("08:00");
    server.with_token(&revoked).assert_refused("GET", "/market/prices", "", 401, "no longer valid").await;
    assert!(!stdout_of(&mut server.command(&["enroll", "--list"])).contains("home-1"));
    // The name is free again, but its rules are gone.
    fs::remove_dir_all(server.path("home-1")).unwrap();
    server.enroll("home-1", "home", "").assert_refused("GET", "/market/grid", "", 403, "no rule").await;
    for (arguments, words) in [
        (&["nobody", "--revoke"][..], "no identity"),
        (&["operator", "--revoke"], "operator.token"),
        (&["market", "--rotate", "--out", "new"], "own services"),
        (&["home-2", "--rotate", "--out", "home-1"], "already holds credentials"),
        (&["poser", "--role", "system", "--host", "vme.localhost", "--out", "new"], "pose as"),
    ] {
        assert_fails(server.command(&["enroll"]).args(arguments).output().unwrap(), 2, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn https_takes_a_token_or_a_certificate_of_its_own_authority() {
    let (server, other) = (Server::start("08:00"), Server::start("08:00"));
    server.enroll("home-1", "home", "");
    other.enroll("home-1", "home", "");
    assert_eq!(status(&https(&server, "home-1/ca.pem", None), &server, "/market/prices").await, 401);
    let url = format!("{}/market/echo", server.https);
    assert_eq!(stdout_of(&mut server.command(&["call", "GET", &url, "--credentials", "home-1"])), "Got it!\n");
    assert!(!other.command(&["call", "GET", &url, "--credentials", "home-1"]).output().unwrap().status.success());
    let foreign = https(&server, "home-1/ca.pem", other.path("home-1").to_str());
    assert!(foreign.get(url).send().await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_servers_certificates_renew_themselves() {
    let folder = tempfile::TempDir::new().unwrap();
    let [certificate, key] = ["own.pem", "own.key"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let make_own = || {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        fs::write(&certificate, own.cert.pem()).unwrap();
        fs::write(&key, own.signing_key.serialize_pem()).unwrap();
        own.cert.der().to_vec()
    };
    let first = make_own();
    let with_own =
        Server::start_with(&["--simulated-time", &stamp("08:00"), "--tls-cert", &certificate, "--tls-key", &key]);
    let with_issued = Server::start("08:00");
    assert_eq!(shown_certificate(&with_own, &certificate).await, first);
    let (issued, second) = (shown_certificate(&with_issued, "vme-data/ca.pem").await, make_own());
    for server in [&with_own, &with_issued] {
        server.operator().put("/clock/time", json!({"now": at("08:00") + chrono::TimeDelta::days(1)})).await;
    }
    assert_eq!(shown_certificate(&with_own, &certificate).await, second);
    assert_ne!(shown_certificate(&with_issued, "vme-data/ca.pem").await, issued);
    with_own.enroll("home-1", "home", "");
    with_own.xmpp_as("home-1", "box").await.0.get("/market/echo").await;
    assert_eq!(status(&https(&with_own, &certificate, Some("home-1")), &with_own, "/market/echo").await, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_public_host_is_in_the_certificate_and_in_new_credentials() {
    let server = Server::start_with(&["--public-host", "Market.Example.org"]);
    server.enroll("home-1", "home", "");
    let port = server.https.strip_prefix("https://market.example.org:").unwrap();
    assert_eq!(server.credential("home-1", "http"), server.https);
    assert!(server.credential("home-1", "xmpp").starts_with("market.example.org:"));
    let authority = Certificate::from_pem(&fs::read(server.path("home-1/ca.pem")).unwrap()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([authority]);
    let client = client.resolve("market.example.org", format!("127.0.0.1:{port}").parse().unwrap()).build().unwrap();
    assert_eq!(status(&client, &server, "/health").await, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_is_still_being_sent_does_not_outlive_its_senders_right() {
    let server = Server::start("08:00");
    server.enroll("admin", "operator", "");
    let (token, body) = (server.credential("admin", "token"), r#"{"name": "backdoor", "role": "operator"}"#);
    let mut socket = TcpStream::connect(server.http.trim_start_matches("http://")).unwrap();
    let head = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
    write!(socket, "POST /authorization/mgmt/identities HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n").unwrap();
    let mut statuses = BufReader::new(socket.try_clone().unwrap())
        .lines()
        .map_while(Result::ok)
        .filter(|line| line.starts_with("HTTP"));
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 100 Continue");
    server.operator().delete("/authorization/mgmt/identities/admin").await;
    socket.write_all(body.as_bytes()).unwrap();
    assert_eq!(statuses.next().unwrap(), "HTTP/1.1 401 Unauthorized");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_can_clear_away_what_the_revoked_have_left() {
    let server = Server::start("08:00");
    let (operator, offer) = (server.operator(), shiftable("1", "09:00", "10:00", &[1.0]));
    for name in ["home-1", "home-2"] {
        server.enroll(name, "home", "").post("/aggregator/flexoffers", &offer).await;
    }
    operator.delete("/authorization/mgmt/identities/home-1").await;
    operator.assert_refused("POST", "/aggregator/flexoffers?owner=home-1", &offer, 404, "no owner").await;
    operator.delete("/aggregator/flexoffers/1?owner=home-1").await;
    assert_eq!(operator.get("/aggregator/flexoffers/1?owner=home-1").await["state"], "canceled");

    operator.delete("/aggregator/flexoffers/1?owner=home-2").await;
    server.set_hourly_prices("09:00", &[10.0, 20.0]).await;
    let before = operator.get("/market/outlook").await;
    server.enroll("trader", "trader", "").put("/market/position", json!({"macroOffers": [offer]})).await;
    operator.delete("/authorization/mgmt/identities/trader").await;
    assert_ne!(operator.get("/market/outlook").await, before);
    operator.delete("/market/position?owner=trader").await;
    assert_eq!(operator.get("/market/outlook").await, before);
}
