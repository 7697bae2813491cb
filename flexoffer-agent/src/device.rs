//! A device as its owner describes it, and the offer that it makes for a stretch of time.

use std::{collections::BTreeMap, ops::Range};

use chrono::TimeDelta;
use flexoffer::{Bounds, Efficiency, Energy, Offer, Power, Schedule, Slice, Slot, Time};
use serde::{Deserialize, Serialize};

use crate::device_json::Written;

const LONGEST_WINDOW: TimeDelta = TimeDelta::days(14);
/// Leaves room for the number that makes it an offer's id.
const LONGEST_ID: usize = flexoffer::limits::MAX_NAME_BYTES - 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Device {
    pub id: String,
    /// The XMPP resource, on the home's own account, that takes the device's commands.
    pub controller: Option<String>,
    pub kind: Kind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Kind {
    /// Runs one of its programs without a break.
    Appliance {
        programs: Vec<Program>,
    },
    Ev {
        power_kw: Power,
        energy_kwh: Energy,
    },
    /// It must draw `demand_kw` on average, and may be `storage_kwh` ahead or behind before anybody feels it.
    HeatPump {
        power_kw: Power,
        demand_kw: Power,
        storage_kwh: Energy,
    },
    /// It ends each offer as full as it began. The efficiency holds for each direction.
    Battery {
        power_kw: Power,
        capacity_kwh: Energy,
        stored_kwh: Energy,
        efficiency: f64,
    },
    /// It produces its forecast unless it is curtailed. Each value holds until the next, for an hour at most.
    Solar {
        forecast_kw: BTreeMap<Time, Power>,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Program {
    pub name: String,
    /// For each quarter-hour.
    pub energy_kwh: Vec<Energy>,
}

impl Device {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let at_least_zero = |field: &str, value: f64| require(value >= 0.0, format!("{field} must not be negative"));
        let id_length = 1..=LONGEST_ID;
        require(id_length.contains(&self.id.len()), format!("id must have 1 to {} bytes", id_length.end()))?;
        match self.kind {
            Kind::Appliance { ref programs } => {
                require(!programs.is_empty(), "programs is empty")?;
                programs.iter().try_for_each(|program| {
                    require(!program.energy_kwh.is_empty(), format!("energyKwh of {:?} is empty", program.name))?;
                    program.energy_kwh.iter().try_for_each(|energy| at_least_zero("energyKwh", energy.0))
                })
            }
            Kind::Ev { power_kw, energy_kwh } => {
                at_least_zero("powerKw", power_kw.0).and(at_least_zero("energyKwh", energy_kwh.0))
            }
            Kind::HeatPump { power_kw, demand_kw, storage_kwh } => {
                at_least_zero("demandKw", demand_kw.0).and(at_least_zero("storageKwh", storage_kwh.0))?;
                require(demand_kw <= power_kw, "demandKw is above powerKw")
            }
            Kind::Battery { power_kw, capacity_kwh, stored_kwh, efficiency } => {
                at_least_zero("powerKw", power_kw.0).and(at_least_zero("storedKwh", stored_kwh.0))?;
                require(stored_kwh <= capacity_kwh, "storedKwh is above capacityKwh")?;
                require(efficiency > 0.0 && efficiency <= 1.0, "efficiency must be above 0 and at most 1")
            }
            Kind::Solar { ref forecast_kw } => {
                forecast_kw.values().try_for_each(|power| at_least_zero("forecastKw", power.0))
            }
        }
    }

    /// An offer, still without an id, that lies within `slots`. An appliance runs `program`, or else its first.
    pub(crate) fn offer(&self, slots: Range<Slot>, program: Option<&str>) -> Result<Offer, String> {
        let (start, length) = (slots.start.start(), slots.end.start() - slots.start.start());
        require(!slots.is_empty(), "the window holds no whole quarter-hour that is at least a minute away")?;
        require(length <= LONGEST_WINDOW, format!("the window is longer than {} days", LONGEST_WINDOW.num_days()))?;
        let each_slot = |slice: &dyn Fn(Slot) -> Slice| {
            Offer::new(String::new(), start, start, Slot::each(slots.clone()).map(slice).collect())
        };
        let up_to = |power: Power| Bounds::new(Energy(0.0), power.during(Slot::LENGTH));
        let is_last = |slot| slot + 1 == slots.end;
        Ok(match self.kind {
            Kind::Appliance { ref programs } => appliance(programs, program, slots)?,
            // A target that is out of reach is no reason not to charge.
            Kind::Ev { power_kw, energy_kwh } => {
                let energy = Energy(energy_kwh.0.min(power_kw.during(length).0));
                Offer::charging(String::new(), start..slots.end.start(), energy, power_kw)
            }
            Kind::HeatPump { power_kw, demand_kw, storage_kwh } => {
                let offer = each_slot(&|slot| {
                    let demand = demand_kw.during((slot + 1).start() - start);
                    let leeway = if is_last(slot) { Energy(0.0) } else { storage_kwh };
                    Slice { total: Bounds::new(demand - leeway, demand + leeway), ..Slice::new(up_to(power_kw)) }
                });
                with_default(offer, |_| demand_kw.during(Slot::LENGTH))
            }
            Kind::Battery { power_kw, capacity_kwh, stored_kwh, efficiency } => {
                let (most, room) = (power_kw.during(Slot::LENGTH), Bounds::new(-stored_kwh, capacity_kwh - stored_kwh));
                let total = |slot| if is_last(slot) { Bounds::exactly(Energy(0.0)) } else { room };
                let offer = each_slot(&|slot| Slice { total: total(slot), ..Slice::new(Bounds::new(-most, most)) });
                Offer { efficiency: Efficiency { charge: efficiency, discharge: efficiency }, ..offer }
            }
            Kind::Solar { ref forecast_kw } => {
                let production = |slot: Slot| {
                    let latest = forecast_kw.range(..=slot.start()).next_back();
                    let holding = latest.filter(|(from, _)| slot.start() - **from < TimeDelta::hours(1));
                    holding.map_or(Energy(0.0), |(_, power)| -power.during(Slot::LENGTH))
                };
                let offer = each_slot(&|slot| Slice::new(Bounds::new(production(slot), Energy(0.0))));
                with_default(offer, |slice| slice.energy.lower)
            }
        })
    }

    /// What the owner should know about an offer of this device.
    pub(crate) fn remark(&self, offer: &Offer) -> Option<String> {
        let Kind::Ev { energy_kwh, .. } = self.kind else { return None };
        let missing = (energy_kwh - offer.slices.last()?.total.lower).0;
        (missing >= 0.005).then(|| format!("the window is too short: {missing:.2} kWh will be missing"))
    }
}

fn appliance(programs: &[Program], wanted: Option<&str>, slots: Range<Slot>) -> Result<Offer, String> {
    let program = programs.iter().find(|program| wanted.is_none_or(|name| name == program.name)).ok_or_else(|| {
        format!("program must be one of {:?}", programs.iter().map(|program| &program.name).collect::<Vec<_>>())
    })?;
    let (needed, there) = (program.energy_kwh.len() as i64, slots.end - slots.start);
    require(needed <= there, format!("{:?} takes {needed} quarter-hours, but the window holds {there}", program.name))?;
    let slices = program.energy_kwh.iter().map(|&energy| Slice::new(Bounds::exactly(energy))).collect();
    Ok(Offer::new(String::new(), slots.start.start(), (slots.end + -needed).start(), slices))
}

fn with_default(offer: Offer, energy: impl Fn(&Slice) -> Energy) -> Offer {
    let default = Schedule { start: offer.earliest_start, energy: offer.slices.iter().map(energy).collect() };
    Offer { default_schedule: Some(default), ..offer }
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.into())
}
