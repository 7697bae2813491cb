//! What a place can charge for its load, other than by a limit: the grid's fees, or the distance from a curve.
//!
//! Both are convex in the load, so a toll can stand in for them just as for a limit.

use flexoffer::{Conditions, Slot};

use crate::network::Room;

#[derive(Clone)]
pub(crate) enum Charge {
    /// One for each slot.
    Fees(Vec<Fee>),
    /// `weight · (load − aim)² / 2` in each slot that has an aim.
    Distance { weight: f64, aims: Vec<Option<f64>> },
}

/// Per kWh of net flow. The sum of the two fees is never negative.
#[derive(Clone, Copy)]
pub(crate) struct Fee {
    /// The load that cancels the base load, so that nothing flows.
    pub balance: f64,
    pub import: f64,
    pub export: f64,
}

impl Fee {
    pub fn new(at: Conditions) -> Self {
        Self {
            balance: -at.base.during(Slot::LENGTH).0,
            import: at.import_fee.per_kwh(),
            export: at.export_fee.per_kwh(),
        }
    }

    /// What a load adds to the fees of the base load alone.
    fn on(self, load: f64) -> f64 {
        let on_flow = |flow: f64| flow * if flow > 0.0 { self.import } else { -self.export };
        on_flow(load - self.balance) - on_flow(-self.balance)
    }
}

impl Charge {
    pub fn cost(&self, load: &[f64]) -> f64 {
        match self {
            Self::Fees(fees) => fees.iter().zip(load).map(|(fee, &load)| fee.on(load)).sum(),
            Self::Distance { weight, aims } => {
                let squares = aims.iter().zip(load).filter_map(|(aim, load)| Some((load - (*aim)?).powi(2)));
                weight / 2.0 * squares.sum::<f64>()
            }
        }
    }

    /// The price of one more kWh at this load, where the toll was `toll`.
    ///
    /// A fee jumps where the flow turns round. That would trap offers which could only gain by moving together, so the
    /// jump is spread into a ramp, which the toll shifts until it is right.
    pub fn toll(&self, slot: usize, load: f64, toll: f64, stiffness: f64) -> f64 {
        match self {
            Self::Fees(fees) => {
                let Fee { balance, import, export } = fees[slot];
                (toll + stiffness * (load - balance)).max(-export).min(import)
            }
            Self::Distance { weight, aims } => aims[slot].map_or(0.0, |aim| weight * (load - aim)),
        }
    }

    /// The same for a sweep: the ends of a fee's ramp or the aim, and the slope of the price.
    pub fn cell(&self, slot: usize, toll: f64, stiffness: f64) -> (Room, f64) {
        match self {
            Self::Fees(fees) => {
                let Fee { balance, import, export } = fees[slot];
                let reaches = |price: f64| balance + (price - toll) / stiffness;
                (Room { least: reaches(-export), most: reaches(import) }, stiffness)
            }
            Self::Distance { weight, aims } => {
                (aims[slot].map_or(Room::ANY, |aim| Room { least: aim, most: aim }), *weight)
            }
        }
    }

    /// The most by which these tolls on any load exceed the charge on it. A fee's toll must lie between the fees.
    pub fn rent(&self, tolls: &[f64]) -> f64 {
        match self {
            Self::Fees(fees) => {
                fees.iter().zip(tolls).map(|(fee, toll)| toll * fee.balance - fee.on(fee.balance)).sum()
            }
            Self::Distance { weight, aims } => {
                aims.iter().zip(tolls).filter_map(|(aim, toll)| Some(toll * ((*aim)? + toll / weight / 2.0))).sum()
            }
        }
    }
}
