//! `der-washer run`.

use std::{io::Write, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use chrono::Datelike;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use vme_credentials::files::make_private_folder;
use xep0332::Incoming;

use crate::{
    agent::Agent,
    clock::{Clock, SimulatedClock, Time},
    lock,
    meter::Meter,
    motor::Motor,
    settings::Settings,
    washer::Washer,
};

/// The clock can jump, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Running {
    agent: Agent,
    incoming: Incoming,
    clock: Clock,
}

impl Running {
    /// Reads the settings, the credentials and the journal. The server need not be there.
    pub fn prepare(settings: &Settings, clock: Clock, motor: Motor) -> Result<Self> {
        let (credentials, device, rated_watts) = (settings.credentials()?, settings.device()?, settings.rated_watts()?);
        let (address, resource) = (settings.agent(&credentials)?, format!("der-{device}"));
        let (login, meter) =
            (credentials.login(Some(&resource))?, Meter::new(rated_watts, settings.power_sensor.clone())?);
        let data = settings.data(&credentials)?;
        make_private_folder(&data).with_context(|| format!("cannot make the data folder {}", data.display()))?;
        lock::claim(&data, "the data folder")?;
        let washer = Arc::new(Mutex::new(Washer::open(data, address.as_str(), clock.clone(), motor, meter)?));
        let (client, incoming) = xep0332::connect_in_background(login);
        let changed = Arc::default();
        let agent = Agent { address, client, device: device.into(), resource, rated_watts, washer, changed };
        Ok(Self { agent, incoming, clock })
    }

    pub async fn until(self, stop: impl Future<Output = ()>) -> Result<()> {
        let (washer, changed) = (self.agent.washer.clone(), self.agent.changed.clone());
        let stepping = async {
            match &self.clock {
                Clock::Real(_) => keep_time(&washer, &changed).await,
                Clock::Simulated(clock) => obey_input(&washer, &changed, clock).await,
            }
        };
        let outcome = tokio::select! {
            outcome = stepping => outcome,
            () = self.agent.talk(self.incoming) => Ok(()),
            () = stop => Ok(()),
        };
        let closed = washer.lock().close();
        outcome.and(closed)
    }
}

async fn keep_time(washer: &Mutex<Washer>, changed: &Notify) -> Result<()> {
    loop {
        let wait = washer.lock().step()?.map_or(LONGEST_SLEEP, |wait| wait.min(LONGEST_SLEEP));
        let _ = tokio::time::timeout(wait, changed.notified()).await;
    }
}

/// Moves a simulated clock by the lines of standard input, and answers each once all that fell due has been done.
async fn obey_input(washer: &Mutex<Washer>, changed: &Notify, clock: &SimulatedClock) -> Result<()> {
    let (sender, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    loop {
        washer.lock().step()?;
        let line = tokio::select! {
            Some(line) = lines.recv() => line?,
            () = changed.notified() => continue,
        };
        let line = line.trim();
        assert!(line != "panic", "a panic was asked for");
        let target = simulated_time(line.trim_start_matches("jump "))?;
        if line.starts_with("jump ") {
            clock.jump(target);
        }
        ensure!(clock.now().time <= target, "only a jump takes the clock back from {}", clock.now().time);
        washer.lock().step_until(clock, target)?;
        writeln!(std::io::stdout(), r#"{{"now": {}}}"#, serde_json::to_string(&target)?)?;
    }
}

pub fn simulated_time(text: &str) -> Result<Time> {
    let time = text.parse().ok().filter(|time: &Time| (1970..=9999).contains(&time.year()));
    time.with_context(|| format!("{text:?} is no time such as 2030-03-05T08:00:00Z"))
}
