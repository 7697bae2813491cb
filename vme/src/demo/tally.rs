//! What the simulated devices really did in a day.

use std::fmt;

use flexoffer::{Energy, Power, Slot};

use super::{devices::COMFORT, home::Home};

/// A car that lacks no more than this is charged. The agent does not offer again for less.
const AS_GOOD_AS_FULL: Energy = Energy(0.05);

#[derive(Default)]
pub struct Tally {
    drawn: Energy,
    produced: Energy,
    peak: Power,
    cars: usize,
    charged: usize,
    /// The coldest and the warmest that any room was.
    rooms: Option<(f64, f64)>,
}

impl Tally {
    /// Notes a slot that has just passed.
    pub fn note(&mut self, slot: Slot, homes: &[Home], base: Power, drawn: &[Energy]) {
        self.drawn.0 += drawn.iter().map(|energy| energy.0.max(0.0)).sum::<f64>();
        self.produced.0 -= drawn.iter().map(|energy| energy.0.min(0.0)).sum::<f64>();
        self.peak.0 = self.peak.0.max((base + drawn.iter().copied().sum::<Energy>().over(Slot::LENGTH)).0);
        for (thing, _) in homes.iter().flat_map(|home| &home.things) {
            if let Some(missing) = thing.lacks_on_leaving(slot + 1) {
                (self.cars, self.charged) = (self.cars + 1, self.charged + usize::from(missing <= AS_GOOD_AS_FULL));
            }
            if let Some(now) = thing.temperature() {
                let (coldest, warmest) = self.rooms.unwrap_or((now, now));
                self.rooms = Some((coldest.min(now), warmest.max(now)));
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { drawn: Energy(drawn), produced: Energy(produced), peak: Power(peak), cars, charged, rooms } = self;
        write!(f, "In these 24 hours the devices drew {drawn:.0} kWh and gave {produced:.0} kWh. ")?;
        write!(f, "The load peaked at {peak:.0} kW.\n{charged} of {cars} cars left charged.")?;
        rooms.map_or(Ok(()), |(coldest, warmest)| {
            let (least, most) = COMFORT.into_inner();
            write!(f, " Rooms were at {coldest:.2} to {warmest:.2} °C, in a band of {least} to {most} °C.")
        })
    }
}
