//! Statements and lines as CSV. Money is in the currency, with all six decimals.

use std::io::Result;

use flexoffer::text_cell;
use serde::Serialize;

use crate::{Money, ShownLine, Statement, Statements};

const STATEMENT: &str = "owner,from,to,currency,paid,unmanaged,reward,energy,fees,congestion,deviation,saving,shortfall,\
    as_aggregator,scheduled_kwh,metered_kwh,deviation_kwh,other_kwh,\
    missing_readings,estimated_readings,estimated_prices,corrections";
const LINE: &str = "start,device,offer,bid,scheduled_kwh,unmanaged_kwh,metered_kwh,reading,\
    outside_price,fees,local_price,price_estimated";

pub fn statements_as_csv(page: &Statements) -> Result<Vec<u8>> {
    let row = |statement: &Statement| {
        let (of, as_aggregator) = (statement.figures, statement.as_aggregator.values().copied().sum::<Money>());
        let bill = [
            of.paid,
            of.unmanaged,
            of.reward,
            of.energy,
            of.fees,
            of.congestion,
            of.deviation,
            of.saving,
            of.shortfall,
        ];
        (
            (text_cell(&statement.owner), statement.from, statement.to, page.currency.as_deref().map(text_cell)),
            (bill.map(|amount| amount.to_string()), as_aggregator.to_string()),
            [of.scheduled_kwh, of.metered_kwh, of.deviation_kwh, of.other_kwh],
            [of.missing_readings, of.estimated_readings, of.estimated_prices, statement.corrections],
        )
    };
    write(STATEMENT, page.statements.iter().map(row))
}

pub fn lines_as_csv(lines: &[ShownLine]) -> Result<Vec<u8>> {
    let row = |line: &ShownLine| {
        let names = [line.device, line.offer, line.bid].map(|name| name.map(text_cell));
        let energy = [line.scheduled_kwh, line.unmanaged_kwh, line.metered_kwh];
        (
            line.start,
            names,
            energy,
            line.reading,
            [line.outside_price, line.fees, line.local_price],
            line.price_estimated,
        )
    };
    write(LINE, lines.iter().map(row))
}

fn write(columns: &str, mut rows: impl Iterator<Item = impl Serialize>) -> Result<Vec<u8>> {
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(format!("{columns}\n").into_bytes());
    rows.try_for_each(|row| table.serialize(row))?;
    table.into_inner().map_err(|error| error.into_error())
}
