//! New offers, at the owner's wish or by a rule.

use std::{mem::discriminant, ops::Range};

use chrono::TimeDelta;
use flexoffer::{Energy, Slot, Time};
use serde::Deserialize;
use vme_offer_book::{Entry, NOTICE};
use vme_service::{Problem, Result};

use super::{Care, Proposal, Task};
use crate::{Device, Kind, controller, device::LONGEST_WINDOW};

/// A rule's window is offered so long before it opens, so that the day's rounds can count on it.
const RULES_AHEAD: TimeDelta = TimeDelta::hours(12);
const WINDOWS_REMEMBERED: usize = 128;
/// With this, a home's devices stay within its quota of offers.
const MOST_LIVE_OFFERS: usize = 48;
/// For a device that is started with no offer, and has no end of its own.
const UNPLANNED_WINDOW: TimeDelta = TimeDelta::hours(12);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wish {
    program: Option<String>,
    energy_kwh: Option<Energy>,
}

impl Care {
    /// Has the device offer to do its work within `window`.
    pub fn offer(&mut self, window: Range<Time>, wish: Wish) -> Result<()> {
        let task = self.new_task(window, wish)?;
        self.propose(None, task)
    }

    /// Gives a live offer another window. One that has begun keeps its start.
    pub fn move_offer(&mut self, id: &str, window: Range<Time>) -> Result<()> {
        let entry = self.live(id)?.clone();
        let task =
            self.task(&entry).ok_or_else(|| Problem::conflict("its owner wrote the offer: change it with PUT"))?;
        if self.is_appliance() {
            controller::check_waiting(&entry)?;
        }
        let Range { start, end } = self.usable(window);
        let start = if task.has_begun { task.window.start } else { start };
        let task = Task { window: start..end, hurry_until: None, is_ruled: false, ..task.clone() };
        self.propose(Some(&entry), task)
    }

    /// Runs the offer with this id now. Without one, the device's current offer, or else a new one.
    pub fn start_now(&mut self, id: Option<&str>, wish: Wish) -> Result<()> {
        let Some(mut entry) = id.map_or(Ok(self.current()), |id| self.live(id).map(Some))?.cloned() else {
            let task = self.new_task(self.now..self.now, wish)?;
            return self.hurry_up(None, task);
        };
        match self.task(&entry).cloned() {
            Some(task) if !self.is_appliance() => {
                // A car that has had its share is given another.
                let is_full =
                    task.has_begun && task.energy.is_some_and(|wanted| self.level_at(self.now) >= wanted.0 - 0.01);
                let is_new_charge = is_full || wish.energy_kwh.is_some();
                let energy = self.device.kind.charge(wish.energy_kwh).map_err(Problem::invalid)?;
                self.hurry_up(
                    Some(&entry),
                    if is_new_charge { Task { energy, has_begun: false, ..task } } else { task },
                )
            }
            Some(task) if wish.program.is_some() && wish.program != task.program => {
                controller::check_waiting(&entry)?;
                self.hurry_up(Some(&entry), Task { program: wish.program, ..task })
            }
            _ => {
                controller::start_now(&mut entry, self.now)?;
                self.check_free(&entry.id, busy_slots(&entry)?)?;
                self.changes.offered.push(entry.id.clone());
                self.put(entry);
                Ok(())
            }
        }
    }

    fn hurry_up(&mut self, old: Option<&Entry>, task: Task) -> Result<()> {
        let (now, kind) = (self.now, &self.device.kind);
        let window = match kind.program(task.program.as_deref()).map_err(Problem::invalid)? {
            Some(program) => now..now + program.duration(),
            None => {
                let length = task.energy.and_then(|energy| kind.time_to_charge(energy)).unwrap_or(UNPLANNED_WINDOW);
                let end = old.map_or(now + length.clamp(NOTICE, LONGEST_WINDOW), |_| task.window.end);
                if task.energy.is_some() {
                    now..end
                } else {
                    Slot::containing(now).start()..Slot::containing(end).start()
                }
            }
        };
        self.propose(old, Task { hurry_until: Some(window.end), window, ..task })
    }

    pub fn withdraw(&mut self, is_meant: impl Fn(&Entry) -> bool) {
        self.changes.withdrawn.extend(self.offers.extract_if(.., |entry| is_meant(entry)));
    }

    /// Takes a new description, and brings the offers into line with it.
    pub fn describe(&mut self, device: Device) -> Result<()> {
        device.validate().map_err(Problem::invalid)?;
        if !device.rules.is_empty() && self.zone.is_none() {
            return Err(Problem::conflict(
                r#"rules need the home's time zone: PUT /home {"timezone": "Europe/Paris"}"#,
            ));
        }
        let old = std::mem::replace(&mut self.device, device);
        let kind = &self.device.kind;
        if discriminant(&old.kind) != discriminant(kind) {
            self.check_idle()?;
        }
        let is_changed = old.kind != *kind;
        let asks_anew = is_changed && matches!(kind, Kind::Appliance { .. } | Kind::Ev { .. });
        let is_refilled = matches!(kind, Kind::Battery { .. }) && old.kind.first_level() != kind.first_level();
        if discriminant(&old.kind) != discriminant(kind) {
            self.memory.gauge = None;
        } else if is_refilled {
            self.measure(kind.first_level());
        }
        if old.controller != self.device.controller {
            self.memory.is_unreached = false;
        }
        // A controller describes its device when it starts, and must then learn what holds.
        self.unsent += 1;
        if asks_anew || old.rules != self.device.rules {
            self.forget_rules();
        }
        if is_changed { self.offer_again() } else { Ok(()) }
    }

    pub fn check_idle(&self) -> Result<()> {
        self.offers.first().map_or(Ok(()), |live| {
            Err(Problem::conflict(format!("the device has the offer {:?}: withdraw that first", live.id)))
        })
    }

    /// Withdraws what the rules have offered and has not begun, so that they offer anew.
    pub fn forget_rules(&mut self) {
        let is_to_come = |entry: &&Entry| entry.power.is_none() && self.task(entry).is_some_and(|task| task.is_ruled);
        let (ids, ends): (Vec<_>, Vec<_>) = (self.offers.iter().filter(is_to_come))
            .filter_map(|entry| Some((entry.id.clone(), self.task(entry)?.window.end)))
            .unzip();
        self.withdraw(|entry| ids.contains(&entry.id));
        self.memory.ruled.retain(|end| !ends.contains(end));
    }

    pub(super) fn follow_rules(&mut self) {
        let (Some(zone), now) = (self.zone, self.now) else { return };
        let mut due = Vec::new();
        for rule in self.device.rules.clone() {
            for window in rule.windows(zone, now) {
                if window.start > now + RULES_AHEAD {
                    self.look_again_by(window.start - RULES_AHEAD);
                    break;
                }
                due.push((window, Wish { program: rule.program.clone(), energy_kwh: rule.energy_kwh }));
            }
        }
        due.sort_by_key(|(window, _)| window.start);
        for (window, wish) in due {
            if self.memory.ruled.contains(&window.end) {
                continue;
            }
            self.memory.ruled.push_front(window.end);
            self.memory.ruled.truncate(WINDOWS_REMEMBERED);
            if let Err(problem) = self.offer_by_rule(window, wish) {
                tracing::info!("a rule of {:?} of {} offers nothing: {problem}", self.device.id, self.owner);
            }
        }
    }

    /// A rule gives way to other offers, and takes what they leave of its window.
    fn offer_by_rule(&mut self, window: Range<Time>, wish: Wish) -> Result<()> {
        let taken = self.busy("")?.into_iter().map(|(_, slots)| slots).filter(|slots| slots.start.start() < window.end);
        let start = taken.map(|slots| slots.end.start()).fold(window.start, Time::max);
        let task = self.new_task(start..window.end, wish)?;
        self.propose(None, Task { is_ruled: true, ..task })
    }

    fn new_task(&self, window: Range<Time>, wish: Wish) -> Result<Task> {
        if self.offers.len() + self.changes.proposals.len() >= MOST_LIVE_OFFERS {
            return Err(Problem::conflict(format!("a device may have {MOST_LIVE_OFFERS} live offers")));
        }
        let kind = &self.device.kind;
        let program = kind.program(wish.program.as_deref()).map_err(Problem::invalid)?;
        Ok(Task {
            number: 0,
            window: self.usable(window),
            program: program.map(|program| program.name.clone()),
            energy: kind.charge(wish.energy_kwh).map_err(Problem::invalid)?,
            is_ruled: false,
            has_begun: false,
            hurry_until: None,
            offered_at: self.now,
        })
    }

    /// A car or an appliance may begin at once. The others use whole slots that can still be planned.
    fn usable(&self, Range { start, end }: Range<Time>) -> Range<Time> {
        match self.device.kind {
            Kind::Appliance { .. } | Kind::Ev { .. } => start.max(self.now)..end,
            _ => Slot::at_or_after(start.max(self.now + NOTICE)).start()..Slot::containing(end).start(),
        }
    }

    /// Offers a task, in place of `old` if there is one.
    pub(super) fn propose(&mut self, old: Option<&Entry>, task: Task) -> Result<()> {
        if task.window.end - task.window.start.max(self.now) > LONGEST_WINDOW {
            return Err(Problem::invalid(format!("the window is longer than {} days", LONGEST_WINDOW.num_days())));
        }
        let mut proposal = if self.is_appliance() { self.program_run(task)? } else { self.rest_of(old, task)? };
        proposal.offer.id = old.map(|old| old.id.clone()).unwrap_or_default();
        proposal.offer.validate().map_err(Problem::invalid)?;
        self.check_free(&proposal.offer.id, proposal.offer.slots())?;
        self.changes.proposals.retain(|other| other.offer.id.is_empty() || other.offer.id != proposal.offer.id);
        self.changes.proposals.push(proposal);
        Ok(())
    }

    /// A program that fits only if it starts at once does so.
    fn program_run(&self, task: Task) -> Result<Proposal> {
        let program = self.device.kind.program(task.program.as_deref()).map_err(Problem::invalid)?;
        let program = program.ok_or_else(|| Problem::invalid("the device has no programs"))?;
        let Range { start, end } = task.window;
        let planned = program.offer(start.max(self.now + NOTICE)..end);
        let is_firm = planned.is_err();
        let offer = planned.or_else(|_| program.offer(start..end.min(start + program.duration())));
        let offer = offer.map_err(Problem::invalid)?;
        Ok(Proposal { schedule: is_firm.then(|| offer.unmanaged()), offer, is_firm, remark: None, task })
    }

    /// A device does one thing at a time.
    pub fn check_free(&self, id: &str, wanted: Range<Slot>) -> Result<()> {
        let clash = self.busy(id)?.into_iter().find(|(_, busy)| busy.start < wanted.end && wanted.start < busy.end);
        clash.map_or(Ok(()), |(other, _)| {
            Err(Problem::conflict(format!("the device has the offer {other:?} then: withdraw that first")))
        })
    }

    /// When the device's other offers may yet use it.
    fn busy(&self, except: &str) -> Result<Vec<(&str, Range<Slot>)>> {
        let stored = self.offers.iter().filter(|entry| entry.is_live() && entry.id != except);
        let proposed = self.changes.proposals.iter().filter(|new| except.is_empty() || new.offer.id != except);
        let stored = stored.map(|entry| Ok((&*entry.id, busy_slots(entry)?)));
        stored.chain(proposed.map(|new| Ok((&*new.offer.id, new.offer.slots())))).collect()
    }

    fn live(&self, id: &str) -> Result<&Entry> {
        let entry = self.offers.iter().find(|entry| entry.id == id);
        entry.ok_or_else(|| Problem::conflict(format!("the offer {id:?} is over")))
    }
}

pub fn busy_slots(entry: &Entry) -> Result<Range<Slot>> {
    let offer = entry.offer()?;
    Ok(match entry.schedule.as_ref().filter(|_| entry.firm) {
        Some(schedule) => Slot::containing(schedule.start)..Slot::at_or_after(schedule.start + offer.duration()),
        None => offer.slots(),
    })
}
