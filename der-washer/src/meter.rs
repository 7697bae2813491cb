//! What the motor draws.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

/// Short against the cycle's pauses of one second.
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

pub struct Meter {
    rated_watts: f64,
    /// The folder of a device that has a hwmon driver, such as an INA219.
    sensor: Option<PathBuf>,
    has_failed: bool,
}

pub struct Sample {
    pub watts: f64,
    pub estimated: bool,
}

impl Meter {
    pub fn new(rated_watts: f64, sensor: Option<PathBuf>) -> Result<Self> {
        sensor.as_deref().map(measure).transpose()?;
        Ok(Self { rated_watts, sensor, has_failed: false })
    }

    /// For how long a sample may stand, if it has to be taken again at all.
    pub fn interval(&self) -> Option<Duration> {
        self.sensor.is_some().then_some(SAMPLE_EVERY)
    }

    /// The power now. With no sensor, or one that fails, it is the rated power while the machine washes.
    pub fn sample(&mut self, is_washing: bool) -> Sample {
        let measured = self.sensor.as_deref().map(measure).transpose();
        if let (false, Err(error)) = (self.has_failed, &measured) {
            tracing::warn!("readings are estimates for now: {error:#}");
        }
        self.has_failed = measured.is_err();
        match measured {
            Ok(Some(watts)) => Sample { watts, estimated: false },
            _ => Sample { watts: if is_washing { self.rated_watts } else { 0.0 }, estimated: true },
        }
    }
}

/// The driver's folder is looked for each time, since its number depends on the order in which drivers load.
fn measure(sensor: &Path) -> Result<f64> {
    let read = || {
        let driver = fs::read_dir(sensor.join("hwmon"))?.next().context("it has no driver")??;
        let microwatts: i64 = fs::read_to_string(driver.path().join("power1_input"))?.trim().parse()?;
        ensure!(microwatts >= 0, "its power is negative");
        Ok(microwatts as f64 / 1e6)
    };
    read().with_context(|| format!("cannot read the power sensor at {}/hwmon/*/power1_input", sensor.display()))
}
