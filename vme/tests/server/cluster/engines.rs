//! One process on an outside XMPP server, with Debian's rate limits.

use std::process::Stdio;

use serde_json::Value;
use test_servers::{Ejabberd, Engine, OTHER_DOMAIN, Prosody};
use xep0332::Login;

use super::{
    home::Home,
    rig::{Cluster, TOGETHER},
};
use crate::harness::{Caller, assert_fails, at, eventually, shiftable, stamp, stdout_of};

async fn the_whole_chain_runs_on(engine: Engine) {
    let mut cluster = Cluster::new(TOGETHER, Some(engine));
    a_wrong_set_up_is_named_at_the_start(&cluster);
    cluster.start_all().await;
    let near = Home::enroll(&mut cluster, "near", &[]).await;
    let far = Home::enroll(&mut cluster, "far", &["--jid", &format!("flat-7@{OTHER_DOMAIN}")]).await;
    cluster.set_conditions("09:00", &[90.0, 10.0, 50.0, 70.0, 20.0, 80.0], 100.0).await;

    // Each batch is past ejabberd's burst, and goes in chunks.
    let ids = Vec::from_iter((0..60).map(|number| format!("direct-{number}")));
    let batch = Value::from_iter(ids.iter().map(|id| shiftable(id, "12:00", "14:00", &[0.1; 4])));
    let plan = async |home: &Home| {
        home.offer_device(2.0, 4, "09:00", "12:00").await;
        home.caller().post("/aggregator/flexoffers", &batch).await;
        home.expect_starts(&ids, "13:00").await;
        eventually("the agent has the schedule", async || {
            home.caller().get("/agent/flexoffers/washer-1").await["state"] == "assigned"
        })
        .await;
    };
    tokio::join!(plan(&near), plan(&far));
    for (time, power) in [("10:00", 2.0), ("11:00", 0.0)] {
        cluster.advance_to(at(time)).await;
        eventually("both are commanded", async || [near.power(), far.power()] == [power; 2]).await;
    }
    for home in [&near, &far] {
        assert_eq!(home.runs(), [(2.0, stamp("11:00"))]);
        let url = "httpx://aggregator.vme.localhost/flexoffers/washer-1";
        eventually("the aggregator has heard of the end", async || {
            let shown = stdout_of(&mut cluster.site.command(&["call", "GET", url, "--credentials", &home.name]));
            let offer: Value = serde_json::from_str(&shown).unwrap();
            assert_eq!(offer["owner"], home.name);
            offer["state"] == "executed"
        })
        .await;
    }
    an_account_is_not_enough(&mut cluster).await;
    cluster.assert_no_link_broke();
}

fn a_wrong_set_up_is_named_at_the_start(cluster: &Cluster) {
    let start = |secret: Option<&str>, flags: &[&str]| {
        let mut command = cluster.command("all");
        command.args(flags).envs(secret.map(|secret| ("VME_COMPONENT_SECRET", secret)));
        command.stderr(Stdio::piped()).output().unwrap()
    };
    let advice = "must declare that component, with the secret in VME_COMPONENT_SECRET";
    assert_fails(start(Some("another secret"), &[]), 1, advice);
    let undeclared = start(None, &["--services", "aggregator", "--name", "third"]);
    assert!(String::from_utf8_lossy(&undeclared.stderr).contains("third.vme.localhost"));
    assert_fails(undeclared, 1, advice);
}

/// Nor does an enrolled name count on the other domain.
async fn an_account_is_not_enough(cluster: &mut Cluster) {
    let engine = cluster.engine.as_mut().unwrap();
    for jid in ["stranger@vme.localhost", "far@vme.localhost", &format!("near@{OTHER_DOMAIN}")] {
        engine.add_account(jid, "password");
        let (server, tls) =
            (engine.client_address().to_string(), xep0332::trusting(engine.ca_pem().as_bytes()).unwrap());
        let login = Login::Client { server, jid: jid.parse().unwrap(), password: "password".into(), tls };
        let stranger = Caller::Xmpp(xep0332::connect(login).await.unwrap().0);
        for path in ["/aggregator/flexoffers", "/market/prices", "/agent/ders", "/orchestrator/echo"] {
            stranger.assert_refused("GET", path, "", 401, &format!("{jid} is not enrolled")).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prosody"]
async fn the_whole_chain_runs_on_prosody() {
    the_whole_chain_runs_on(Prosody).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs ejabberd"]
async fn the_whole_chain_runs_on_ejabberd() {
    the_whole_chain_runs_on(Ejabberd).await;
}
