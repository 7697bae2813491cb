//! Connects a home's agent to MQTT devices and Home Assistant.

use serde::Deserialize;
use tokio::sync::watch;

/// The table `[mqtt]` of the agent's configuration file. Whatever is wrong with it is found while it is read.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Settings {
    url: String,
}

/// Runs for ever. `agent` answers as the home, and `changes` ticks after each change of a device or an offer.
pub async fn run(settings: Settings, home_name: String, _agent: axum::Router, _changes: watch::Receiver<()>) {
    tracing::error!(home_name, settings.url, "the MQTT bridge does not connect yet");
    std::future::pending().await
}
