//! Connects a home's agent to MQTT devices and Home Assistant.

mod agent;
mod bridge;
mod broker;
mod command;
mod home_assistant;
mod inbox;
mod settings;
mod status;
#[cfg(test)]
mod tests;

use axum::Router;
use futures::future::join_all;
use tokio::sync::watch;

pub use settings::Settings;

use crate::{agent::Agent, bridge::Bridge, home_assistant::HomeAssistant, inbox::Inbox};

/// Runs for ever. `agent` answers as the home, and `changes` ticks after each change of a device or an offer.
pub async fn run(settings: Settings, home_name: String, agent: Router, changes: watch::Receiver<()>) {
    let home_assistant = HomeAssistant::new(&home_name, &settings);
    let inbox = Inbox::new(&settings, &home_assistant);
    let guards = settings.devices.iter().filter_map(|(id, device)| {
        let (off, inbox) = (device.commands.as_ref()?.last_will()?, &inbox);
        // The broker may have sent the will since the last connection, so the command is repeated after each new one.
        Some(settings.broker.hold_will(home_assistant.client_id(Some(id)), off, move || inbox.repeat_command(id)))
    });
    let bridge = Bridge::new(&settings, &home_assistant, &inbox, Agent(agent), changes);
    tokio::join!(bridge.run(), join_all(guards));
}
