//! `vme prices`

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use flexoffer::{Prices, ReadOptions, Tz};

use super::input;
use crate::exit::{Failure, Outcome};

/// What an input file may leave open.
#[derive(clap::Args)]
pub struct ReadFlags {
    /// Which area's prices to read, if the file has several
    #[arg(long, value_name = "NAME")]
    area: Option<String>,
    /// The zone of times that name none, such as Europe/Berlin or UTC
    #[arg(long, value_name = "ZONE", value_parser = parse_zone)]
    timezone: Option<Tz>,
}

impl ReadFlags {
    pub fn options(&self) -> ReadOptions {
        ReadOptions { area: self.area.clone(), timezone: self.timezone }
    }

    pub fn read_prices(&self, path: &Path) -> Result<Prices, Failure> {
        input::read(path, |file| Prices::read_with(file, &self.options()))
    }
}

pub fn parse_zone(name: &str) -> Result<Tz, &'static str> {
    name.parse().map_err(|_| "it is not a name from the time zone database, such as Europe/Berlin or UTC")
}

#[derive(clap::Args)]
pub struct Show {
    /// A table of `start,price`, or ENTSO-E's XML
    file: PathBuf,
    #[command(flatten)]
    flags: ReadFlags,
}

impl Show {
    pub fn run(self) -> Result<Outcome, Failure> {
        let prices = self.flags.read_prices(&self.file)?;
        match print(&prices) {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            other => other?,
        }
        if let Some(span) = prices.span() {
            let (count, currency) = (prices.iter().count(), prices.currency().unwrap_or("the file's currency"));
            eprintln!("{count} quarter-hours from {}, in {currency} per MWh.", input::period(&span));
        }
        Ok(Outcome::Done)
    }
}

fn print(prices: &Prices) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    writeln!(out, "start,price")?;
    prices.iter().try_for_each(|(slot, price)| writeln!(out, "{slot},{}", price.0))?;
    out.flush()
}
