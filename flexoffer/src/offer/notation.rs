//! The sign and unit in which an offer was written, and in which it is answered.

use crate::{Bounds, Energy, Price};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Notation {
    pub sign: Sign,
    pub unit: Unit,
}

/// What a positive amount means.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// Slices with `lower` and `upper`.
    #[default]
    Consumption,
    /// Slices with `lowerBound` and `upperBound`.
    Production,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    WattHour,
    #[default]
    KilowattHour,
    MegawattHour,
}

impl Notation {
    pub(crate) fn read(self, amount: f64) -> Energy {
        Energy(self.signed(match self.unit {
            Unit::WattHour => amount / 1000.0,
            Unit::KilowattHour => amount,
            Unit::MegawattHour => amount * 1000.0,
        }))
    }

    pub(crate) fn write(self, energy: Energy) -> f64 {
        self.signed(match self.unit {
            Unit::WattHour => energy.0 * 1000.0,
            Unit::KilowattHour => energy.0,
            Unit::MegawattHour => energy.0 / 1000.0,
        })
    }

    /// Converts bounds that still hold the numbers as written.
    pub(crate) fn read_bounds(self, written: Bounds) -> Bounds {
        self.ordered(written.map(|amount| self.read(amount.0)))
    }

    pub(crate) fn write_bounds(self, bounds: Bounds) -> Bounds {
        self.ordered(bounds.map(|energy| Energy(self.write(energy))))
    }

    /// Subtracts from zero, because negation would write `-0.0`.
    pub(crate) fn signed(self, amount: f64) -> f64 {
        match self.sign {
            Sign::Consumption => amount,
            Sign::Production => 0.0 - amount,
        }
    }

    fn ordered(self, bounds: Bounds) -> Bounds {
        match self.sign {
            Sign::Consumption => bounds,
            Sign::Production => Bounds::new(bounds.upper, bounds.lower),
        }
    }
}

impl Unit {
    pub(crate) fn read_price(self, per_unit: f64) -> Price {
        Price(per_unit * self.per_mwh())
    }

    pub(crate) fn write_price(self, price: Price) -> f64 {
        price.0 / self.per_mwh()
    }

    pub(crate) fn per_mwh(self) -> f64 {
        match self {
            Self::WattHour => 1e6,
            Self::KilowattHour => 1e3,
            Self::MegawattHour => 1.0,
        }
    }
}
