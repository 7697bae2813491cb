//! Orchestrating in a small registry and in a large one.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{load::http_rate, server::Server};

/// A group is ten entries, and each of its consumers has a rule for all ten.
const ENTRIES: usize = 10;

pub async fn run() -> Result<()> {
    println!(
        "| Entries | Rules | Providers to choose from | `/echo` | Orchestration | Against `/echo` | Memory | Restart |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for providers in [1, ENTRIES] {
        for (groups, consumers) in [(1, 1), (1000, 10)] {
            let mut server = Server::start()?;
            let forms = stream::iter(0..groups).map(|group| fill(&server, group, providers, consumers));
            let forms: Arc<[_]> = forms.buffered(8).try_concat().await?.into();
            let echo = http_rate(&server, "GET /orchestrator/echo", |_| String::new(), "Got it!").await?;
            // A prime stride, so that neighbours in memory are not asked for in turn.
            let form = move |call: usize| forms[call * 7919 % forms.len()].clone();
            let rate = http_rate(&server, "POST /orchestrator/orchestration", form, "\"provider\"").await?;
            let (entries, memory, restart) =
                (groups * ENTRIES, server.megabytes("VmRSS")?, server.restart()?.as_millis());
            let (rules, share) = (entries * consumers, 100.0 * rate / echo);
            println!(
                "| {entries} | {rules} | {providers} | {echo:.0}/s | {rate:.0}/s | {share:.0}% | {memory} MB | {restart} ms |"
            );
        }
    }
    println!();
    Ok(())
}

fn system(name: String) -> Value {
    json!({"systemName": name, "address": "127.0.0.1", "port": 9})
}

/// Registers one group, and returns a request for each of its consumers.
async fn fill(server: &Server, group: usize, providers: usize, consumers: usize) -> Result<Vec<String>> {
    let service = |entry: usize| format!("service-{group}-{}", entry / providers);
    let mut entries = Vec::new();
    for entry in 0..ENTRIES {
        let provider = system(format!("provider-{group}-{}", entry % providers));
        let form = json!({"providerSystem": provider, "serviceDefinition": service(entry), "interfaces": ["HTTP-INSECURE-JSON"]});
        entries.push(server.post("/serviceregistry/register", form).await?);
    }
    let ids = |field: &str| Vec::from_iter(entries.iter().map(|entry| &entry[field]["id"]));
    let mut forms = Vec::new();
    for number in 0..consumers {
        let consumer = system(format!("consumer-{group}-{number}"));
        let rules = json!({
            "consumerId": server.post("/serviceregistry/mgmt/systems", &consumer).await?["id"], "providerIds": ids("provider"),
            "serviceDefinitionIds": ids("serviceDefinition"), "interfaceIds": [entries[0]["interfaces"][0]["id"]],
        });
        anyhow::ensure!(server.post("/authorization/mgmt/intracloud", rules).await?["count"] == ENTRIES);
        let form = json!({
            "requesterSystem": consumer, "requestedService": {"serviceDefinitionRequirement": service(number)},
            "orchestrationFlags": {"overrideStore": true, "matchmaking": true},
        });
        forms.push(form.to_string());
    }
    Ok(forms)
}
