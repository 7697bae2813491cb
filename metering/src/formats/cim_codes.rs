//! The dotted codes of IEC 61968-9 that say what a value is, and how far it can be trusted.

use crate::sheet::Direction;

/// A `ReadingType` that we can use.
pub struct Kind {
    pub is_counter: bool,
    pub direction: Direction,
    /// The length of an interval, if the type gives it.
    pub minutes: Option<i64>,
    /// A value times ten to this power is kWh.
    pub exponent: i32,
}

/// The 18 fields of a `ReadingType`. It is refused unless it is all the active electrical energy in one direction.
pub fn reading_type(code: &str) -> Result<Kind, String> {
    let fault = |what: &str| format!("the ReadingType {code:?} {what}");
    let fields = numbers::<18>(code).ok_or_else(|| fault("is not 18 numbers with dots between them"))?;
    let [macro_period, aggregate, period, accumulation, flow, commodity, measurement, rest @ ..] = fields;
    let [harmonic, _, _, _, time_of_use, peak_price, tier, phases, multiplier, unit, _currency] = rest;
    // Secondary and primary metering, energy, and watt-hours.
    if !matches!(commodity, 1 | 2) || measurement != 12 || unit != 72 {
        return Err(fault("is not active electrical energy in Wh"));
    }
    // None, or a sum. Others are such as the maximum.
    if !matches!(aggregate, 0 | 26) {
        return Err(fault("is a statistic, and no total"));
    }
    // Not stated, all three phases without and with the neutral, or both legs of a split phase likewise.
    if [harmonic, time_of_use, peak_price, tier] != [0; 4] || !matches!(phases, 0 | 224 | 225 | 768 | 769) {
        return Err(fault("is only one tariff's, phase's or harmonic's part of the energy"));
    }
    if !(-6..=9).contains(&multiplier) {
        return Err(fault("has a multiplier that is not from -6 to 9"));
    }
    let is_counter = match accumulation {
        // Bulk quantity, cumulative and summation are all what a register shows.
        1 | 3 | 9 => true,
        4 => false,
        _ => return Err(fault("is neither a register's value (accumulation 1, 3 or 9) nor an interval's (4)")),
    };
    let direction = match flow {
        1 => Direction::Import,
        4 => Direction::Net,
        19 => Direction::Export,
        _ => return Err(fault("has a flow direction other than forward (1), net (4) and reverse (19)")),
    };
    let minutes = match period {
        3 => Some(1),
        10 => Some(2),
        14 => Some(3),
        6 => Some(5),
        1 => Some(10),
        78 => Some(12),
        2 => Some(15),
        31 => Some(20),
        5 => Some(30),
        7 => Some(60),
        79 => Some(120),
        83 => Some(180),
        80 => Some(240),
        81 => Some(360),
        82 => Some(720),
        4 => Some(1440),
        // The previous period's value is not that of the time stamp.
        16 => return Err(fault("is of an earlier billing period")),
        _ => None,
    };
    // A day or a month has no fixed length, so its readings must say their own times.
    let minutes = minutes.filter(|_| macro_period == 0 || period != 4);
    Ok(Kind { is_counter, direction, minutes, exponent: multiplier - 3 })
}

/// Whether a `ReadingQualityType` marks its value as not measured. One that marks it as unusable is an error.
pub fn is_estimate(code: &str) -> Result<bool, String> {
    let fault = |what: &str| format!("the ReadingQualityType {code:?} {what}");
    let [_system, category, index] = numbers(code).ok_or_else(|| fault("is not 3 numbers with dots between them"))?;
    match (category, index) {
        // An overflow, a partial, long or skipped interval, test data, or a meter that was not recording.
        (4, 1..=5 | 7) => Err(fault("says that the value is not that of its interval")),
        (5 | 6, _) | (7, 3) | (10, 0) => Err(fault("says that the value is missing, rejected or has failed a check")),
        // Valid, notes on the meter and its supply, accepted after a doubt, or worked out exactly.
        (0..=4, _) | (10, 1) | (11, 0) => Ok(false),
        // Edited, estimated, inferred or projected.
        (7 | 8 | 11 | 12, _) => Ok(true),
        _ => Err(fault("is not known")),
    }
}

fn numbers<const COUNT: usize>(code: &str) -> Option<[i32; COUNT]> {
    let numbers: Option<Vec<_>> = code.trim().split('.').take(COUNT + 1).map(|field| field.parse().ok()).collect();
    numbers?.try_into().ok()
}
