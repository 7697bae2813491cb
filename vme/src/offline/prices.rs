//! `vme prices`

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use flexoffer::Prices;

use super::input;
use crate::exit::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Show {
    /// A table of `start,price`, or ENTSO-E's XML
    file: PathBuf,
}

impl Show {
    pub fn run(self) -> Result<Outcome, Failure> {
        let prices = input::read(&self.file, Prices::read)?;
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
