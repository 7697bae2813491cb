//! Pins that print what a motor would do.

use std::{
    convert::Infallible,
    fs::File,
    io::{Read, Seek, Write},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use embedded_hal::digital::{ErrorType, OutputPin};
use parking_lot::Mutex;

use super::Pin;
use crate::clock::Clock;

/// Whether the pins for right and for left are high.
pub type Levels = [bool; 2];

struct Wire<F> {
    index: usize,
    both: Arc<Mutex<(Levels, F)>>,
}

impl<F: FnMut(Levels)> Wire<F> {
    fn set(&mut self, high: bool) -> Result<(), Infallible> {
        let (levels, changed) = &mut *self.both.lock();
        if std::mem::replace(&mut levels[self.index], high) != high {
            changed(*levels);
        }
        Ok(())
    }
}

impl<F> ErrorType for Wire<F> {
    type Error = Infallible;
}

impl<F: FnMut(Levels)> OutputPin for Wire<F> {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.set(false)
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.set(true)
    }
}

/// Pins that begin at these levels, and tell of each change.
pub fn watched(levels: Levels, changed: impl FnMut(Levels) + Send + 'static) -> [Pin; 2] {
    let both = Arc::new(Mutex::new((levels, changed)));
    [0, 1].map(|index| Box::new(Wire { index, both: both.clone() }) as Pin)
}

/// Pins that print each change. In `file` their levels outlast the process, as a Pi's do: two digits, such as `10`.
pub fn pins(clock: Clock, file: Option<&Path>, exclusive: bool) -> Result<[Pin; 2]> {
    let mut digits = String::new();
    let open = |path: &Path| -> Result<File> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let mut file = file.with_context(|| format!("cannot open {}", path.display()))?;
        if exclusive {
            crate::lock::claim(path, "the pins")?;
        }
        file.read_to_string(&mut digits)?;
        ensure!(["", "00", "10", "01", "11"].contains(&digits.as_str()), "{} is no pin file", path.display());
        Ok(file)
    };
    let mut file = file.map(open).transpose()?;
    Ok(watched([0, 1].map(|pin| digits.as_bytes().get(pin) == Some(&b'1')), move |levels| {
        // Real pins cannot fail, and neither do these when nobody listens.
        if let Some(file) = &mut file {
            let _ = file.rewind().and_then(|()| file.write_all(&levels.map(|high| b'0' + u8::from(high))));
        }
        let motor = match levels {
            [false, false] => "stop",
            [true, false] => "right",
            [false, true] => "left",
            [true, true] => "both",
        };
        let at = (clock.now().uptime.as_secs_f64() * 100.0).round() / 100.0;
        let _ = writeln!(std::io::stdout(), r#"{{"at": {at:?}, "motor": "{motor}"}}"#);
    }))
}
