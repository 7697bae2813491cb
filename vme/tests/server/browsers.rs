//! Sign-in links and cookies. `web/tests` drives the pages themselves.

use reqwest::{Client, Method, RequestBuilder, Response, redirect::Policy};
use serde_json::{Value, json};

use crate::harness::{Caller, Server};

const OWN_PAGE: (&str, &str) = ("sec-fetch-site", "same-origin");

fn request(method: Method, url: String) -> RequestBuilder {
    Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).build().unwrap().request(method, url)
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

async fn link_of(server: &Server, caller: &Caller) -> String {
    format!("{}/sign-in/{}", server.http, caller.post("/authorization/links", "").await["code"].as_str().unwrap())
}

async fn follow(link: &str) -> Response {
    request(Method::GET, link.into()).send().await.unwrap()
}

/// The `NAME=VALUE` of a cookie.
struct Browser(String);

impl Browser {
    async fn of(server: &Server, caller: &Caller) -> Self {
        Self(header(&follow(&link_of(server, caller).await).await, "set-cookie").split(';').next().unwrap().into())
    }

    async fn send(&self, base: &str, route: &str, headers: &[(&str, &str)]) -> Response {
        let (method, path) = route.split_once(' ').unwrap();
        let cookies = format!("other=1; vme-stale=home.00; {}", self.0);
        let request = request(method.parse().unwrap(), format!("{base}{path}")).header("cookie", cookies);
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send().await.unwrap()
    }

    async fn status(&self, server: &Server, route: &str, headers: &[(&str, &str)]) -> u16 {
        self.send(&server.http, route, headers).await.status().as_u16()
    }

    async fn name(&self, server: &Server) -> Value {
        let text = self.send(&server.http, "GET /session", &[]).await.text().await.unwrap();
        text.parse::<Value>().unwrap()["name"].clone()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_works_once_and_gives_a_cookie_that_scripts_and_other_sites_cannot_use() {
    let server = Server::start("08:00");
    let link = link_of(&server, &server.enroll("home", "home", "")).await;
    assert_eq!(request(Method::HEAD, link.clone()).send().await.unwrap().status(), 405);
    let attempts = futures::future::join_all([(); 8].map(|()| follow(&link))).await;
    let (taken, refused): (Vec<_>, Vec<_>) = attempts.iter().partition(|answer| header(answer, "location") == "/");
    assert_eq!(taken.len(), 1);
    assert!(refused.iter().all(|one| [header(one, "location"), header(one, "set-cookie")] == ["/#/link-used", ""]));
    let cookie = header(taken[0], "set-cookie");
    assert!(cookie.ends_with("; HttpOnly; SameSite=Strict; Path=/; Max-Age=2592000"), "{cookie}");

    // Neither is of use as the other.
    let (name, text) = cookie.split(';').next().unwrap().split_once('=').unwrap();
    assert_eq!(header(&follow(&format!("{}/sign-in/{text}", server.http)).await, "set-cookie"), "");
    let unused = link_of(&server, &server.operator()).await;
    assert_eq!(Browser(format!("{name}={}", unused.rsplit('/').next().unwrap())).name(&server).await, Value::Null);

    let through_a_proxy = request(Method::GET, unused).header("host", "market.example.org").send().await.unwrap();
    assert!(header(&through_a_proxy, "set-cookie").contains("; Secure"));
    let policy = header(&follow(&server.http).await, "content-security-policy").to_owned();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"), "{policy}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cookie_counts_only_in_the_dashboards_own_requests() {
    let server = Server::start("08:00");
    let home = server.enroll("home", "home", "");
    home.put("/agent/ders/washer", json!({"kind": "appliance", "programs": [{"name": "a", "energyKwh": [1]}]})).await;
    let browser = Browser::of(&server, &home).await;
    let change = "POST /agent/ders/washer/cancel";
    for (headers, status) in [
        (&[OWN_PAGE][..], 204),
        (&[("origin", &*server.http)], 204),
        (&[], 403),
        (&[("sec-fetch-site", "none")], 403),
        (&[("sec-fetch-site", "same-site"), ("origin", &server.http)], 403),
        (&[("sec-fetch-site", "cross-site")], 403),
        (&[("origin", "http://127.0.0.1:1")], 403),
        (&[("origin", "null")], 403),
    ] {
        assert_eq!(browser.status(&server, change, headers).await, status, "{headers:?}");
    }
    assert_eq!(browser.status(&server, "GET /agent/ders", &[]).await, 200);
    assert_eq!(browser.status(&server, "GET /agent/ders", &[("sec-fetch-site", "same-site")]).await, 403);
    assert_eq!(browser.status(&server, "GET /agent/ders/washer/flexoffer/120", &[OWN_PAGE]).await, 401);
    assert_eq!(browser.status(&server, "GET /aggregator/rounds", &[OWN_PAGE]).await, 403);
    assert_eq!(browser.status(&server, "DELETE /session", &[("sec-fetch-site", "same-site")]).await, 403);
    assert_eq!(browser.name(&server).await, "home");

    let link = link_of(&server, &server.operator()).await;
    let path = link.strip_prefix(&server.http).unwrap();
    let from_another_site = request(Method::GET, link.clone()).header("sec-fetch-site", "cross-site").send().await;
    for answer in [from_another_site.unwrap(), browser.send(&server.http, &format!("GET {path}"), &[]).await] {
        assert_eq!([header(&answer, "location"), header(&answer, "set-cookie")], [&format!("/#{path}"), ""]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cookie_outlasts_a_crash_and_holds_in_other_processes_until_it_is_ended() {
    let mut server = Server::start("08:00");
    let home = server.enroll("home", "home", "");
    let (phone, tablet) = (Browser::of(&server, &home).await, Browser::of(&server, &home).await);
    server.restart("08:00");
    let (home, (_process, other)) = (server.http_as("home"), server.add_aggregator("second", &[]));
    let elsewhere = async |browser: &Browser| browser.send(&other, "GET /second/flexoffers", &[]).await.status();
    assert_eq!(elsewhere(&phone).await, 200);

    assert_eq!(phone.status(&server, "DELETE /session", &[OWN_PAGE]).await, 204);
    assert_eq!([elsewhere(&phone).await, elsewhere(&tablet).await], [401, 200]);

    let unused = link_of(&server, &home).await;
    server.operator().delete("/authorization/sessions?owner=home").await;
    assert_eq!((tablet.name(&server).await, header(&follow(&unused).await, "set-cookie")), (Value::Null, ""));

    let laptop = Browser::of(&server, &home).await;
    server.operator().post("/authorization/mgmt/identities/home/rotate", "").await;
    assert_eq!(elsewhere(&laptop).await, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn links_fill_neither_an_account_nor_the_audit_trail_and_a_service_gets_none() {
    let server = Server::start("08:00");
    let (home, mut links) = (server.enroll("home", "home", ""), Vec::new());
    for _ in 0..21 {
        links.push(link_of(&server, &home).await);
    }
    assert_eq!(header(&follow(&links[0]).await, "location"), "/#/link-used");
    assert_eq!(header(&follow(&links[1]).await, "location"), "/");
    assert_eq!(server.operator().get("/authorization/mgmt/audit?actor=home").await["data"], json!([]));
    server.operator().post("/authorization/links?owner=home", "").await;
    let invitations = server.operator().get("/authorization/mgmt/audit?action=session.invite").await;
    assert_eq!(invitations["data"][0]["detail"], json!({"name": "home"}));
    assert_eq!(server.operator().call("POST", "/authorization/links?owner=market", "").await.0, 400);
    assert_eq!(home.call("POST", "/authorization/links?address=javascript:1", "").await.0, 400);
}
