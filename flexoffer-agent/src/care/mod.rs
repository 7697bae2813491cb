//! Looking after one device: offering its work, keeping that true to what happens, and running it.
//!
//! All of this is pure. [`crate::records`] reads a [`Care`], and stores what has become of it.

mod clock;
mod gauge;
mod meter;
mod offering;
mod review;
mod rules;
mod running;
mod sensing;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Range,
};

use chrono_tz::Tz;
use flexoffer::{Energy, Offer, Schedule, Time};
use serde::{Deserialize, Serialize};
use vme_offer_book::Entry;

use self::{gauge::Gauge, meter::Meter};
pub use self::{
    meter::Reading,
    offering::{Wish, busy_slots},
    running::{Begun, Instruction, Outlook},
    sensing::Status,
};
use crate::{Device, Setpoint};

/// A device with all that is known of it, at one moment.
pub struct Care {
    pub number: i64,
    pub owner: String,
    pub device: Device,
    pub zone: Option<Tz>,
    pub memory: Memory,
    /// Its offers that were live when it was read.
    pub offers: Vec<Entry>,
    /// How many changes its controller has yet to acknowledge.
    pub unsent: i64,
    pub now: Time,
    pub changes: Changes,
}

/// What is to be stored besides the device and its offers.
#[derive(Default)]
pub struct Changes {
    pub proposals: Vec<Proposal>,
    pub withdrawn: Vec<Entry>,
    pub readings: Vec<Reading>,
    /// The ids that the proposals were given.
    pub offered: Vec<String>,
    /// When to look at the device again, apart from when its offers are due.
    pub due: Option<Time>,
    /// Whether it has just gone offline, or come back.
    pub offline: Option<bool>,
    /// Its command has just failed, and is tried again after a pause.
    pub is_retried: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub status: Status,
    pub setpoint: Setpoint,
    pub outlook: Option<Outlook>,
    /// For a controller that runs schedules.
    runs: Vec<running::Run>,
    /// By the id of their offers. An offer that the owner wrote itself has none.
    tasks: BTreeMap<String, Task>,
    gauge: Option<Gauge>,
    meter: Meter,
    /// The latest windows of its rules. None is offered twice, whatever the clock does.
    ruled: VecDeque<Range<Time>>,
    /// What a car said that it needs, and when, before its window opened.
    needs: Option<(Time, Energy)>,
    /// The offers that its controller has acknowledged.
    heard: BTreeSet<String>,
    /// The last setpoint that it acknowledged, which it follows for as long as it hears no other.
    acknowledged: Setpoint,
    /// Its last command was not answered.
    pub is_unreached: bool,
    is_offline: bool,
    clock: clock::Clock,
    /// A day, and how many readings came on it.
    readings: (i64, usize),
}

/// What the owner wants of an offer. It outlasts the offer's versions.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    /// Of the entry that was made for it.
    number: i64,
    window: Range<Time>,
    program: Option<String>,
    /// What a car is to be given.
    energy: Option<Energy>,
    is_ruled: bool,
    has_begun: bool,
    /// The owner wants it flat out until then.
    hurry_until: Option<Time>,
    offered_at: Time,
}

/// An offer on its way into the book. It replaces the one with its id, if it has one.
pub struct Proposal {
    pub offer: Offer,
    /// What runs unless another schedule comes.
    pub schedule: Option<Schedule>,
    /// Nothing is left to plan.
    pub is_firm: bool,
    remark: Option<String>,
    task: Task,
}

impl Care {
    fn physics(&self) -> impl gauge::Physics + use<> {
        // A forecast is large, and no part of any physics.
        let kind = Some(&self.device.kind).filter(|kind| !matches!(kind, crate::Kind::Solar { .. })).cloned();
        let outside = self.memory.status.outside_c;
        move |level, power, time| kind.as_ref().map_or(level, |kind| kind.level_after(level, power, time, outside))
    }

    fn gauge(&mut self) -> &mut Gauge {
        self.memory.gauge.get_or_insert_with(|| Gauge::new(self.device.kind.first_level()))
    }

    fn level_at(&mut self, time: Time) -> f64 {
        let physics = self.physics();
        self.gauge().level_at(time, &physics)
    }

    fn task(&self, entry: &Entry) -> Option<&Task> {
        self.memory.tasks.get(&entry.id).filter(|task| task.number == entry.number)
    }

    /// The offer that runs now, or else next.
    pub fn current(&self) -> Option<&Entry> {
        let start = |entry: &&Entry| entry.schedule.as_ref().map(|schedule| schedule.start).or(entry.due);
        self.offers.iter().filter(|entry| self.holds(entry)).min_by_key(start)
    }

    /// Whether an offer may yet use the device. A car's lasts to the end of the slot in which it leaves.
    fn holds(&self, entry: &Entry) -> bool {
        entry.is_live() && self.task(entry).is_none_or(|task| self.now < task.window.end || self.is_appliance())
    }

    fn is_appliance(&self) -> bool {
        matches!(self.device.kind, crate::Kind::Appliance { .. })
    }

    fn look_again_by(&mut self, time: Time) {
        self.changes.due = Some(self.changes.due.map_or(time, |due| due.min(time)));
    }
}
