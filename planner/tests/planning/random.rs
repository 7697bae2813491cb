//! Seeded offers, prices and grids.

use chrono::TimeDelta;
use flexoffer::{
    Bounds, DependencyRow, Efficiency, Energy, Grid, Offer, Power, Price, PriceTerm, Prices, Schedule, Slice,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{appliance, at, battery, between, grid_with_fees, quarter_hourly, time};

const LOCATIONS: [&str; 5] = ["", "north", "south", "street", "home"];

pub struct Random(StdRng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    pub fn real(&mut self, from: f64, to: f64) -> f64 {
        self.0.random_range(from..to)
    }

    pub fn whole(&mut self, least: i64, most: i64) -> i64 {
        self.0.random_range(least..=most)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    /// Often nothing, so that bounds are met exactly.
    fn margin(&mut self, most: f64) -> f64 {
        if self.chance(0.25) { 0.0 } else { self.real(0.0, most) }
    }

    /// Some have ties, and some go below zero.
    pub fn prices(&mut self, slots: usize) -> Prices {
        let (lowest, step) = (self.pick(&[-60.0, 0.0, 20.0]), self.pick(&[0.01, 40.0]));
        quarter_hourly((0..slots).map(|_| (self.real(lowest, 200.0) / step).round() * step))
    }

    /// A tree that is four deep, with limits of about `kw`.
    pub fn grid(&mut self, kw: f64) -> Grid {
        self.grid_with_fees(kw, 0.0)
    }

    /// The same, with fees at about this `share` of the locations.
    pub fn grid_with_fees(&mut self, kw: f64, share: f64) -> Grid {
        let rows = LOCATIONS.iter().zip(["", "", "", "north", "street"]).map(|(name, parent)| {
            let mut limit = || if self.chance(0.3) { String::new() } else { self.real(0.3 * kw, kw).to_string() };
            let (import, export) = (limit(), limit());
            let fees = if share > 0.0 && self.chance(share) { self.pick(&["80,10", "30,-20", "0,50"]) } else { "," };
            format!("{name},{parent},{},{import},{export},{fees}\n", self.real(-0.2 * kw, 0.2 * kw))
        });
        grid_with_fees(&rows.collect::<String>())
    }

    pub fn located(&mut self, offer: Offer) -> Offer {
        at(self.pick(&LOCATIONS), offer)
    }

    /// Any mix of the features of an offer. Its bounds are laid around a schedule, so that it can be met.
    pub fn any_offer(&mut self, most_slices: i64, most_delay: i64) -> Offer {
        let mut offer = Offer::new(String::new(), time(0), time(0), Vec::new());
        offer.earliest_start = time(self.whole(0, 4)) + TimeDelta::seconds(self.pick(&[0, 0, 0, 300, 421]));
        offer.latest_start = offer.earliest_start + TimeDelta::minutes(15 * self.pick(&[0, 0, 1, most_delay]));
        offer.interval_seconds = self.pick(&[900, 900, 900, 900, 300, 1800]);
        if self.chance(0.3) {
            offer.efficiency = Efficiency { charge: self.real(0.7, 1.0), discharge: self.real(0.7, 1.0) };
        }
        let [rigid, running, general, uneven] = [0.25, 0.4, 0.2, 0.2].map(|probability| self.chance(probability));
        let (lowest, highest) = self.pick(&[(0.0, 2.0), (0.0, 2.0), (-2.0, 2.0), (-2.0, 0.0)]);
        let (count, mut total, mut witness) = (self.whole(1, most_slices) as usize, 0.0, Vec::new());
        for k in 0..count {
            let energy = self.real(lowest, highest);
            let stored = offer.efficiency.stored(Energy(energy)).0;
            let (less, more) = if rigid { (0.0, 0.0) } else { (self.margin(3.0), self.margin(2.0)) };
            let mut slice = Slice::new(between((energy - less).max(lowest), (energy + more).min(highest)));
            slice.intervals = if uneven { self.whole(1, 3) as u32 } else { 1 };
            for _ in 0..if general { self.whole(0, 3) } else { 0 } {
                let (before, during) = (self.real(-1.0, 1.0), self.real(-1.0, 1.0));
                let limit = Energy(before * total + during * stored + self.margin(1.0));
                offer.rows.push(DependencyRow { slice: k, before, during, limit });
            }
            total += stored;
            if running || (k + 1 == count && self.chance(0.8)) {
                slice.total = between(total - self.margin(2.0), total + self.margin(2.0));
            }
            offer.slices.push(slice);
            witness.push(Energy(energy));
        }
        if self.chance(0.2) {
            offer.default_schedule = Some(Schedule { start: offer.first_start(), energy: witness });
            let mut term = || {
                let lower = self.real(0.0, 120.0);
                PriceTerm { lower: Price(lower), upper: Price(lower + self.margin(100.0)) }
            };
            offer.price_terms = (0..count).map(|_| term()).collect();
        }
        self.located(offer)
    }

    /// A household's device, within the first 96 slots.
    pub fn device(&mut self) -> Offer {
        match self.whole(0, 9) {
            0..=2 => {
                let (earliest, profile) = (self.whole(0, 50), [0.5, 0.3, 0.05, self.real(0.0, 0.5)]);
                appliance(earliest, earliest + self.whole(0, 40), &profile)
            }
            3..=6 => self.car(),
            7 => self.heat_pump(),
            8 => {
                let capacity = self.pick(&[5.0, 10.0]);
                let efficiency = self.pick(&[Efficiency::LOSSLESS, Efficiency { charge: 0.95, discharge: 0.9 }]);
                Offer { efficiency, ..battery(64, 5.0, capacity, capacity * self.real(0.0, 1.0)) }
            }
            _ => {
                let slices = (0..24).map(|_| Slice::new(between(-self.real(0.2, 1.0), 0.0))).collect();
                Offer::new(String::new(), time(30), time(30), slices)
            }
        }
    }

    pub fn car(&mut self) -> Offer {
        let (arrival, departure) = (self.whole(0, 20 * 900), self.whole(55 * 900, 75 * 900));
        let plugged_in = time(0) + TimeDelta::seconds(arrival)..time(0) + TimeDelta::seconds(departure);
        let (energy, power) = (Energy(self.real(0.0, 25.0)), Power(self.pick(&[3.7, 7.4, 11.0])));
        let charge = self.pick(&[1.0, 1.0, 0.9]);
        let mut car = Offer::charging(String::new(), plugged_in, energy, power);
        car.efficiency = Efficiency { charge, discharge: 1.0 };
        car
    }

    fn heat_pump(&mut self) -> Offer {
        let (interval_seconds, count) = self.pick(&[(900, 64), (900, 64), (3600, 16), (300, 60)]);
        let (loss, band) = (self.real(0.1, 0.3) * f64::from(interval_seconds) / 900.0, self.real(1.0, 4.0));
        let total = |k: i32| -> Bounds { between(f64::from(k) * loss - band, f64::from(k) * loss + band) };
        let slices = (1..=count).map(|k| Slice { total: total(k), ..Slice::new(between(0.0, 3.0 * loss)) }).collect();
        let start = time(self.pick(&[0, 4, 5]));
        Offer { interval_seconds, ..Offer::new(String::new(), start, start, slices) }
    }
}
