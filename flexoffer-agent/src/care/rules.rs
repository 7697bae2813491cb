//! The offers that a device's rules make.

use std::ops::Range;

use chrono::TimeDelta;
use flexoffer::Time;
use vme_offer_book::Entry;
use vme_service::{Problem, Result};

use super::{Care, Task, Wish};
use crate::Kind;

/// A rule's window is offered so long before it opens, so that the day's rounds can count on it.
const AHEAD: TimeDelta = TimeDelta::hours(12);
const WINDOWS_REMEMBERED: usize = 32;

impl Care {
    /// Withdraws what the rules have offered and has not begun, so that they offer anew.
    pub fn forget_rules(&mut self) {
        let is_to_come = |entry: &&Entry| entry.power.is_none() && self.task(entry).is_some_and(|task| task.is_ruled);
        let (ids, windows): (Vec<_>, Vec<_>) = (self.offers.iter().filter(is_to_come))
            .filter_map(|entry| Some((entry.id.clone(), self.task(entry)?.window.clone())))
            .unzip();
        self.withdraw(|entry| ids.contains(&entry.id));
        self.memory.ruled.retain(|ruled| !windows.iter().any(|window| overlap(window, ruled)));
    }

    pub(super) fn follow_rules(&mut self) {
        let (Some(zone), now) = (self.zone, self.now) else { return };
        let mut due = Vec::new();
        for rule in self.device.rules.clone() {
            for window in rule.windows(zone, now) {
                if window.start > now + AHEAD {
                    self.look_again_by(window.start - AHEAD);
                    break;
                }
                due.push((window, Wish { program: rule.program.clone(), energy_kwh: rule.energy_kwh, owner: None }));
            }
        }
        due.sort_by_key(|(window, _)| window.start);
        // A rule that was changed must not have a night's wash or charge done again.
        let is_a_job = matches!(self.device.kind, Kind::Appliance { .. } | Kind::Ev { .. });
        for (window, wish) in due {
            if self.memory.ruled.iter().any(|ruled| *ruled == window || is_a_job && overlap(ruled, &window)) {
                continue;
            }
            self.memory.ruled.push_front(window.clone());
            self.memory.ruled.truncate(WINDOWS_REMEMBERED);
            if let Err(problem) = self.offer_by_rule(window, wish) {
                tracing::info!("a rule of {:?} of {} offers nothing: {problem}", self.device.id, self.owner);
            }
        }
    }

    /// A rule gives way to other offers, and takes the longest stretch that they leave of its window.
    fn offer_by_rule(&mut self, window: Range<Time>, wish: Wish) -> Result<()> {
        let mut taken: Vec<_> =
            self.busy("")?.iter().map(|(_, slots)| slots.start.start()..slots.end.start()).collect();
        taken.sort_by_key(|taken| taken.start);
        let (mut free_from, mut gaps) = (window.start.max(self.now), Vec::new());
        for taken in taken.into_iter().chain(std::iter::once(window.end..window.end)) {
            gaps.push(free_from..taken.start.min(window.end));
            free_from = free_from.max(taken.end);
        }
        let longest = gaps.into_iter().filter(|gap| !gap.is_empty()).max_by_key(|gap| gap.end - gap.start);
        let task = self.new_task(longest.ok_or_else(|| Problem::conflict("other offers fill its window"))?, wish)?;
        self.propose(None, Task { is_ruled: true, ..task })
    }
}

fn overlap(one: &Range<Time>, other: &Range<Time>) -> bool {
    one.start < other.end && other.start < one.end
}
