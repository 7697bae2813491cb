//! The Raspberry Pi's pins. All use of rppal, which is no longer maintained, is in this file.

use anyhow::{Result, anyhow};

use super::Pin;

const NO_PI: &str = "this machine is not a Raspberry Pi: pass --simulate to run without one";

/// Takes two pins, by their BCM numbers, as outputs that are low.
#[cfg(target_os = "linux")]
pub fn pins(numbers: [u8; 2], exclusive: bool) -> Result<[Pin; 2]> {
    use anyhow::Context;
    use rppal::gpio::{Error, Gpio};

    let gpio = Gpio::new().map_err(|error| match error {
        Error::UnknownModel => anyhow!(NO_PI),
        Error::PermissionDenied(file) => anyhow!("cannot open {file}: add this user to the group gpio"),
        other => anyhow!("cannot use the Raspberry Pi's pins ({other}): pass --simulate to run without them"),
    })?;
    if exclusive {
        // rppal writes to the registers, so the kernel keeps nobody out.
        crate::lock::claim("/dev/gpiochip0".as_ref(), "the pins")?;
    }
    let [right, left] = numbers.map(|number| -> Result<Pin> {
        let mut pin = gpio.get(number).with_context(|| format!("cannot use GPIO {number}"))?.into_output_low();
        // Otherwise dropping makes it an input again, which holds the H-bridge at no level.
        pin.set_reset_on_drop(false);
        Ok(Box::new(pin))
    });
    // A process that was killed may have left the motor turning until just now.
    std::thread::sleep(super::DEAD_TIME);
    Ok([right?, left?])
}

#[cfg(not(target_os = "linux"))]
pub fn pins(_: [u8; 2], _: bool) -> Result<[Pin; 2]> {
    Err(anyhow!(NO_PI))
}
