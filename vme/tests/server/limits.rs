//! Requests past a limit, from a sender that reads nothing until it has sent all.

use futures::future::{join_all, select_all};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::harness::{Caller, Server, shiftable};

const OFFERS: &str = "/aggregator/flexoffers";
/// For a home.
const LARGEST_BODY: usize = 8 << 20;

/// One HTTP connection.
pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    /// Sends the head of a request. Each of the `headers` ends its line.
    pub async fn begin(url: &str, token: &str, request: &str, headers: &str) -> Self {
        let mut socket = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        let head = format!("{request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        Self(BufReader::new(socket))
    }

    /// Returns once the server is waiting for the body.
    pub async fn begin_upload(url: &str, token: &str, path: &str, length: usize) -> Self {
        let headers = format!("Content-Length: {length}\r\nExpect: 100-continue\r\n");
        let mut wire = Self::begin(url, token, &format!("POST {path}"), &headers).await;
        assert_eq!(wire.answer().await.0, 100);
        wire
    }

    /// The status, and the body if it is JSON.
    pub async fn answer(&mut self) -> (u16, Value) {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).await.unwrap() > 0, "the answer ends after {head:?}");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).await.unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_slice(&body).unwrap_or_default())
    }

    async fn assert_refused(mut self, body: &[u8], status: u16, words: &str) {
        self.0.write_all(body).await.unwrap();
        let (seen, problem) = self.answer().await;
        assert!(seen == status && problem["detail"].as_str().unwrap_or_default().contains(words), "{seen} {problem}");
    }
}

/// A server, the token of the home that goes too far, and its neighbour.
fn street() -> (Server, String, Caller) {
    let server = Server::start("08:00");
    let [_, neighbour] = ["home", "neighbour"].map(|name| server.enroll(name, "home", ""));
    let token = server.credential("home", "token");
    (server, token, neighbour)
}

async fn assert_served(neighbour: &Caller) {
    let answer = neighbour.post(OFFERS, shiftable("", "09:00", "10:00", &[1.0])).await;
    assert_eq!(answer["flexOffer"][0]["state"], "accepted");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_reaches_a_sender_that_is_still_sending() {
    let (server, token, neighbour) = street();
    let (request, body) = (format!("POST {OFFERS}"), " ".repeat(3 * LARGEST_BODY));
    let declared = format!("Content-Length: {}\r\n", body.len());
    let chunked = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
    for (token, request, headers, body, status, words) in [
        (&*token, &*request, &*declared, &*body, 413, "at most 8 MB"),
        (&token, &request, &declared, "", 413, "at most 8 MB"),
        (&token, &request, "Transfer-Encoding: chunked\r\n", &chunked, 413, "at most 8 MB"),
        (&token, "PUT /market/prices", &declared, &body, 403, "no rule"),
        ("wrong", &request, &declared, &body, 401, "not known"),
    ] {
        let wire = Wire::begin(&server.http, token, request, headers).await;
        tokio::join!(wire.assert_refused(body.as_bytes(), status, words), assert_served(&neighbour));
    }
    assert_eq!(server.log(), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_head_may_have_64_kb() {
    let (server, token, neighbour) = street();
    for (size, status) in [(60_000, 200), (66_000, 431), (20_000_000, 431)] {
        let header = format!("Padding: {}\r\n", "x".repeat(size));
        let mut wire = Wire::begin(&server.http, &token, &format!("GET {OFFERS}"), &header).await;
        assert_eq!(wire.answer().await.0, status, "{size}");
        assert_served(&neighbour).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_home_may_have_four_largest_bodies_under_way() {
    let (server, token, neighbour) = street();
    let offer = shiftable("1", "09:00", "10:00", &[1.0]).to_string();
    let all_but_one_byte = offer.clone() + &" ".repeat(LARGEST_BODY - offer.len() - 1);
    for count in [5, 4] {
        let mut wires =
            join_all((0..count).map(|_| Wire::begin_upload(&server.http, &token, OFFERS, LARGEST_BODY))).await;
        for wire in &mut wires {
            wire.0.write_all(all_but_one_byte.as_bytes()).await.unwrap();
        }
        if count == 5 {
            let refused = select_all(wires.iter_mut().map(|wire| Box::pin(wire.0.fill_buf()))).await.1;
            wires.remove(refused).assert_refused(b" ", 429, "at most 32 MB").await;
        }
        assert_served(&neighbour).await;
        for wire in &mut wires {
            wire.0.write_all(b" ").await.unwrap();
            // Two may have met the limit at the same moment.
            let status = wire.answer().await.0;
            assert!(status == 200 || status == 429 && count == 5, "{status} for one of {count}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn deep_json_is_refused_at_every_route_that_reads_a_body() {
    let (server, _, neighbour) = street();
    let (operator, arrays) = (server.operator(), "[".repeat(20_000) + &"]".repeat(20_000));
    let objects = r#"{"a":"#.repeat(20_000) + "1" + &"}".repeat(20_000);
    let within = format!(r#"{{"id": "1", "flexOfferProfileConstraints": {arrays}, "metadata": {objects}}}"#);
    let mut tried = 0;
    for service in vme_core_services::NAMES.iter().chain(&["market", "aggregator", "agent"]) {
        for route in operator.get(&format!("/{service}/routes")).await.as_array().unwrap() {
            let [method, path] = ["method", "path"].map(|key| route[key].as_str().unwrap());
            let path = format!("/{service}{}", path.replace("{id}", "1"));
            // One that does the same without a body does not read it.
            if !["POST", "PUT"].contains(&method)
                || path.contains('{')
                || operator.call(method, &path, "").await.0 < 300
            {
                continue;
            }
            for body in [&arrays, &objects, &within] {
                let (status, answer) = operator.call(method, &path, body).await;
                let reason = [
                    &answer["detail"],
                    &answer["errorMessage"],
                    &answer["flexOffer"][0]["stateReason"],
                    &answer["reasons"][0]["reason"],
                ];
                let reason = reason.iter().find_map(|text| text.as_str()).unwrap_or_default();
                // Offers and readings are rejected one by one.
                let is_rejected = answer["flexOffer"][0]["state"] == "rejected" || answer["accepted"] == 0;
                let is_refused = (400..500).contains(&status) || is_rejected;
                assert!(is_refused && (1..1000).contains(&reason.len()), "{method} {path}: {status} {answer}");
            }
            tried += 1;
        }
        assert_served(&neighbour).await;
    }
    assert!(tried > 25, "{tried}");
    // A rejected offer is kept, and must not break the list that shows it.
    for path in [OFFERS, "/agent/flexoffers"] {
        assert!(operator.get(path).await["flexOffer"].is_array(), "{path}");
    }
    assert_eq!(server.log(), "");
}
