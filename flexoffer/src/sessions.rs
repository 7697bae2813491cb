//! The table of charging sessions: `id,arrival,departure,energy_kwh,power_kw[,location]`.

use chrono::TimeDelta;

use crate::{
    Energy, Offer, Parsed, Power, ReadError, Rejection,
    error::{figure, require},
    limits::{MAX_DAYS, MAX_KWH},
    offer::validate::TOLERANCE,
    table::{Row, Table},
};

pub(crate) fn read<T>(text: &str, convert: impl Fn(Parsed) -> T) -> Result<Vec<T>, ReadError> {
    let table = Table::with_columns(text, &["arrival", "departure", "energy_kwh", "power_kw"]).map_err(|error| {
        ReadError { message: format!("neither JSON nor charging sessions: {}", error.message), ..error }
    })?;
    table.refuse_misspelling("location", "location", &[])?;
    let mut offers = Vec::new();
    table.for_each_row(|row| {
        let id = row.text("id").unwrap_or_default();
        offers.push(convert(match session(id, row) {
            Ok(offer) => Parsed::Offer(offer),
            Err(problem) => Parsed::rejected(id.to_owned(), Rejection(ReadError::at(row.line, problem).to_string())),
        }));
        Ok(())
    })?;
    Ok(offers)
}

fn session(id: &str, row: &Row) -> Result<Offer, String> {
    let (arrival, departure) = (row.required("arrival", Row::time)?, row.required("departure", Row::time)?);
    let (energy, power) = (row.required("energy_kwh", Row::number)?, row.required("power_kw", Row::number)?);
    require!(arrival < departure, String::from, "departure is not after arrival");
    let stay = departure - arrival;
    require!(stay < TimeDelta::days(MAX_DAYS), String::from, "departure is {MAX_DAYS} days or more after arrival");
    for (column, value) in [("energy_kwh", energy), ("power_kw", power)] {
        require!((0.0..=MAX_KWH).contains(&value), String::from, "{column} is not from 0 to {MAX_KWH:e}");
    }
    let most = Power(power).during(stay).0;
    require!(
        energy <= most + TOLERANCE,
        String::from,
        "energy_kwh needs {} kWh, but power_kw allows {} kWh before departure",
        figure(energy),
        figure(most)
    );
    let offer = Offer::charging(id.to_owned(), arrival..departure, Energy(energy), Power(power));
    let offer = Offer { location: row.text("location")?.to_owned(), ..offer };
    offer.validate().map_err(|reason| reason.0)?;
    Ok(offer)
}
