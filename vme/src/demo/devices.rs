//! The simulated devices. Each does what its agent says, but not all are as their agent believes.

use chrono::TimeDelta;
use flexoffer::{Energy, Power, Slot};
use flexoffer_agent::{Device, HeatPump, Kind, Program, Rule, Setpoint, Status, TimeOfDay};
use rand::{RngExt, rngs::StdRng};

use super::world::{self, DAY, HOUR};

pub const COMFORT: std::ops::RangeInclusive<f64> = 20.0..=23.0;
/// Just after the next day's prices have come.
const DAY_BEGINS: TimeOfDay = TimeOfDay(13 * 60);

pub enum Thing {
    Washer,
    Car {
        power: Power,
        arrives: Slot,
        leaves: Slot,
        needs: Energy,
    },
    /// It loses more or less heat than its description says.
    Room {
        described: HeatPump,
        real_loss: f64,
        temperature: f64,
    },
    Battery(Energy),
    Solar(Power),
}

impl Thing {
    /// What one home has.
    pub fn of_a_home(random: &mut StdRng) -> Vec<Self> {
        let mut some = |share, choices: [f64; 3]| random.random_bool(share).then(|| choices[random.random_range(0..3)]);
        let car = |kw| Self::Car { power: Power(kw), arrives: Slot(0), leaves: Slot(0), needs: Energy(0.0) };
        let (car, loss) = (some(0.4, [3.7, 7.4, 11.0]).map(car), some(0.3, [0.15, 0.2, 0.25]));
        let battery = some(0.15, [5.0, 10.0, 13.5]).map(|kwh| Self::Battery(Energy(kwh)));
        let solar = some(0.35, [3.0, 5.0, 7.0]).map(|kw| Self::Solar(Power(kw)));
        let room = loss.map(|loss| {
            let described = HeatPump {
                power_kw: Power(12.0 * loss),
                min_power_kw: Power(2.0 * loss),
                cop: 3.5,
                capacity_kwh_per_k: 40.0 * loss,
                loss_kw_per_k: loss,
                use_kw: Power(0.0),
                outside_c: 8.0,
                min_c: *COMFORT.start(),
                max_c: *COMFORT.end(),
            };
            Self::Room { described, real_loss: loss * random.random_range(0.85..1.15), temperature: described.middle() }
        });
        [Some(Self::Washer), car, room, battery, solar].into_iter().flatten().collect()
    }

    pub fn id(&self) -> &'static str {
        match self {
            Self::Washer => "washer",
            Self::Car { .. } => "car",
            Self::Room { .. } => "heat-pump",
            Self::Battery(_) => "battery",
            Self::Solar(_) => "solar",
        }
    }

    pub fn description(&self, now: Slot) -> Device {
        let all_day = Some(Rule::daily(DAY_BEGINS, DAY_BEGINS));
        let (kind, rule) = match *self {
            Self::Washer => {
                let program = |name: &str, kwh: &[f64]| Program {
                    name: name.into(),
                    energy_kwh: kwh.iter().copied().map(Energy).collect(),
                    ..Program::default()
                };
                let programs =
                    vec![program("cotton", &[0.5, 0.45, 0.06, 0.05, 0.05, 0.12]), program("quick", &[0.4, 0.08])];
                (Kind::Appliance { programs }, None)
            }
            Self::Car { power, .. } => (
                Kind::Ev { power_kw: power, min_power_kw: Power(1.4), energy_kwh: Energy(15.0) },
                Some(Rule::daily(TimeOfDay(16 * 60), TimeOfDay(7 * 60))),
            ),
            Self::Room { described, .. } => (Kind::HeatPump(described), all_day),
            Self::Battery(capacity_kwh) => {
                let (power_kw, min_kwh, stored_kwh) =
                    (Power(capacity_kwh.0.min(10.0) / 2.0), capacity_kwh * 0.1, capacity_kwh * 0.5);
                (Kind::Battery { power_kw, capacity_kwh, min_kwh, stored_kwh, efficiency: 0.95 }, all_day)
            }
            Self::Solar(peak) => {
                let forecast = |slot: Slot| (slot.start(), peak * world::sunshine(slot));
                (Kind::Solar { forecast_kw: Slot::each(now..now + 2 * DAY + HOUR).map(forecast).collect() }, all_day)
            }
        };
        Device { rules: rule.into_iter().collect(), ..Device::new(self.id(), kind) }
    }

    /// What its sensors report at the start of this slot, if anything.
    pub fn sense(&mut self, now: Slot, random: &mut StdRng) -> Option<Status> {
        match self {
            Self::Car { arrives, leaves, needs, .. } if world::hour(now) == 12.0 => {
                *arrives = now + random.random_range(4 * HOUR..9 * HOUR);
                (*leaves, *needs) = (now + 19 * HOUR, Energy(random.random_range(5.0..24.0)));
                Some(Status { plugged_in: Some(false), ..Status::default() })
            }
            Self::Car { arrives, needs, .. } if *arrives == now => {
                Some(Status { plugged_in: Some(true), needed_kwh: Some(*needs), ..Status::default() })
            }
            Self::Room { temperature, .. } if now.0 % (HOUR / 2) == 0 => Some(Status {
                temperature_c: Some(*temperature),
                outside_c: Some(world::outside(now)),
                ..Status::default()
            }),
            _ => None,
        }
    }

    /// Lives through a slot, and gives what it drew.
    pub fn draw(&mut self, slot: Slot, setpoint: Setpoint) -> Energy {
        let on_for = setpoint.until.map_or(TimeDelta::zero(), |until| (until - slot.start()).min(Slot::LENGTH));
        let told = setpoint.power_kw.during(on_for);
        match self {
            Self::Car { arrives, leaves, needs, .. } => {
                let drawn = Energy(if (*arrives..*leaves).contains(&slot) { told.0.min(needs.0) } else { 0.0 });
                *needs -= drawn;
                drawn
            }
            Self::Room { described, real_loss, temperature } => {
                let real = HeatPump { loss_kw_per_k: *real_loss, outside_c: world::outside(slot), ..*described };
                *temperature = real.temperature_after(*temperature, told.over(Slot::LENGTH), Slot::LENGTH);
                told
            }
            Self::Solar(peak) if !setpoint.curtailed => -(*peak * world::sunshine(slot)).during(Slot::LENGTH),
            _ => told,
        }
    }

    /// What a car that leaves now still lacks.
    pub fn lacks_on_leaving(&self, now: Slot) -> Option<Energy> {
        match *self {
            Self::Car { leaves, needs, .. } if leaves == now => Some(needs),
            _ => None,
        }
    }

    pub fn temperature(&self) -> Option<f64> {
        if let Self::Room { temperature, .. } = *self { Some(temperature) } else { None }
    }
}
