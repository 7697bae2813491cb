//! Settings, from a file, then variables, then flags.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use vme_credentials::{Credentials, files::read_toml};
use xep0332::Jid;

/// The pins of the header, but for the two that identify a HAT.
const PINS: RangeInclusive<u8> = 2..=27;
const RATED_WATTS: RangeInclusive<f64> = 0.1..=10_000.0;

#[derive(Default, clap::Args, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Settings {
    /// A TOML file with any of the settings below, named as their flags are
    #[arg(long, global = true, env = "VME_WASHER_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The home's folder from `vme enroll`
    #[arg(long, global = true, env = "VME_CREDENTIALS", value_name = "DIR")]
    credentials: Option<PathBuf>,
    /// Where the schedule and unsent readings are kept [default: DEVICE-data in the credentials folder]
    #[arg(long, global = true, env = "VME_WASHER_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Whose schedules to follow: hosted, own for the home's `vme agent`, or an XMPP address [default: hosted]
    #[arg(long, global = true, env = "VME_WASHER_AGENT")]
    agent: Option<String>,
    /// The washer's id at the agent [default: washer]
    #[arg(long, global = true, env = "VME_WASHER_DEVICE", value_name = "ID")]
    device: Option<String>,
    /// The BCM number of the pin that turns the motor right [default: 17]
    #[arg(long, global = true, env = "VME_WASHER_RIGHT_PIN", value_name = "GPIO")]
    right_pin: Option<u8>,
    /// The same for left [default: 27]
    #[arg(long, global = true, env = "VME_WASHER_LEFT_PIN", value_name = "GPIO")]
    left_pin: Option<u8>,
    /// What the machine draws while it washes, for offers and estimates [default: 4]
    #[arg(long, global = true, env = "VME_WASHER_RATED_WATTS", value_name = "W")]
    rated_watts: Option<f64>,
    /// The folder of a power sensor that has a hwmon driver, such as /sys/bus/i2c/devices/1-0040
    #[arg(long, global = true, env = "VME_WASHER_POWER_SENSOR", value_name = "DIR")]
    pub power_sensor: Option<PathBuf>,
}

impl Settings {
    /// Fills the gaps from the file.
    pub fn complete(self) -> Result<Self> {
        let file: Self = self.config.as_deref().map(read_toml).transpose()?.unwrap_or_default();
        Ok(Self {
            config: None,
            credentials: self.credentials.or(file.credentials),
            data: self.data.or(file.data),
            agent: self.agent.or(file.agent),
            device: self.device.or(file.device),
            right_pin: self.right_pin.or(file.right_pin),
            left_pin: self.left_pin.or(file.left_pin),
            rated_watts: self.rated_watts.or(file.rated_watts),
            power_sensor: self.power_sensor.or(file.power_sensor),
        })
    }

    /// For right and for left.
    pub fn pins(&self) -> Result<[u8; 2]> {
        let pins = [self.right_pin.unwrap_or(17), self.left_pin.unwrap_or(27)];
        ensure!(pins.iter().all(|pin| PINS.contains(pin)), "right-pin and left-pin must be BCM numbers in {PINS:?}");
        ensure!(pins[0] != pins[1], "right-pin and left-pin are both {}", pins[0]);
        Ok(pins)
    }

    pub fn credentials(&self) -> Result<Credentials> {
        Credentials::read(self.credentials.as_deref().context("run needs --credentials, the folder from `vme enroll`")?)
    }

    pub fn data(&self, credentials: &Credentials) -> Result<PathBuf> {
        Ok(self.data.clone().unwrap_or(credentials.folder.join(format!("{}-data", self.device()?))))
    }

    pub fn agent(&self, credentials: &Credentials) -> Result<Jid> {
        match self.agent.as_deref().unwrap_or("hosted") {
            "hosted" => Ok(format!("agent.{}", credentials.domain()).parse()?),
            "own" => credentials.address("vme-agent"),
            other => {
                let address = other.parse().ok().filter(|_| other.contains(['.', '@']));
                address.with_context(|| format!("agent must be hosted, own or an XMPP address, not {other:?}"))
            }
        }
    }

    pub fn device(&self) -> Result<&str> {
        let id = self.device.as_deref().unwrap_or("washer");
        let is_plain = id.chars().all(|sign| sign.is_ascii_alphanumeric() || "-_".contains(sign));
        ensure!(is_plain && (1..=64).contains(&id.len()), "device must be 1 to 64 letters, digits, - and _");
        Ok(id)
    }

    pub fn rated_watts(&self) -> Result<f64> {
        let watts = self.rated_watts.unwrap_or(4.0);
        ensure!(RATED_WATTS.contains(&watts), "rated-watts must be in {RATED_WATTS:?}");
        Ok(watts)
    }
}
