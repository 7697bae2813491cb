//! Telling devices what to draw.

use axum::http::Method;
use flexoffer::Time;
use serde_json::json;
use vme_migrations::Read;
use vme_offer_book::{self as book, Entry};
use vme_service::{
    Problem, Result,
    events::{DEVICE_OFFLINE, DEVICE_ONLINE, Event},
};
use xep0332::Jid;

use crate::{Agent, Device, Setpoint, devices};

/// The devices whose last command did not reach them.
const OFFLINE: &str = "offline";

impl Agent {
    /// Each device has a job of its own, so that one that is away delays no other.
    pub(crate) fn command_devices(&self, entries: &[Entry]) {
        for entry in entries.iter().filter(|entry| entry.power.is_some()) {
            let Some(device) = entry.device.clone() else { continue };
            let name = format!("commanding {device:?} of {}", entry.owner);
            self.context.run_by(self.context.now(), name, (self.clone(), entry.owner.clone(), device), command);
        }
    }

    /// Publishes it once when a device stops answering, and once when it answers again.
    async fn note_reached(&self, owner: &str, device: &str, reached: bool) -> Result<()> {
        let name = format!("{owner} {device}");
        if self.database.document::<()>(OFFLINE, &name).await?.is_none() == reached {
            return Ok(());
        }
        let mut transaction = self.database.write().await?;
        match reached {
            true => transaction.delete_document(OFFLINE, &name).await?,
            false => transaction.put_document(OFFLINE, &name, &()).await?,
        }
        let event = Event::new(
            if reached { DEVICE_ONLINE } else { DEVICE_OFFLINE },
            &json!({"owner": owner, "device": device}),
        )?;
        self.outbox.commit(transaction, vec![event.of(owner).with("device", device).into()]).await
    }

    pub(crate) fn controller_address(&self, owner: &str, device: &Device) -> Result<Option<Jid>> {
        let home = self.context.directory.by_name(owner).ok_or_else(|| Problem::not_found("owner", owner))?;
        let address = device.controller.as_deref().map(|resource| home.jid.with_resource_str(resource)).transpose();
        Ok(address
            .map_err(|error| Problem::invalid(format!("controller is no XMPP resource: {error}")))?
            .map(Jid::from))
    }
}

pub async fn live_offers(source: impl Read, owner: &str, device: &str) -> Result<Vec<Entry>> {
    book::select(source, "owner = $1 AND device = $2 AND due IS NOT NULL", vec![owner.into(), device.into()]).await
}

/// What a device with these live offers is to draw.
pub fn current_setpoint<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Setpoint {
    let setpoint = |entry: &Entry| Some(Setpoint { power_kw: entry.power?, until: entry.due });
    entries.into_iter().find_map(setpoint).unwrap_or_default()
}

/// Sends what holds now rather than what held when the job was asked for, so a retry is never stale.
async fn command((agent, owner, id): (Agent, String, String)) -> Result<Option<Time>> {
    let is_enrolled = agent.context.directory.by_name(&owner).is_some();
    let Some(device) = devices::stored(&agent.database, &owner, &id).await?.filter(|_| is_enrolled) else {
        return Ok(None);
    };
    let Some(controller) = agent.controller_address(&owner, &device)? else { return Ok(None) };
    let setpoint = current_setpoint(&live_offers(&agent.database, &owner, &id).await?);
    // The runner is about to replace this one, and will ask for the new one to be sent.
    if setpoint.until.is_some_and(|until| until <= agent.context.now()) {
        return Ok(None);
    }
    let sent = agent.context.send(Method::PUT, &controller, "/power", &setpoint).await;
    agent.note_reached(&owner, &id, !sent.as_ref().is_err_and(Problem::is_absence)).await?;
    sent.map(|()| None)
}
