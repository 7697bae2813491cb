//! Follows the schedule. This knows nothing of the network, and waits for nothing but the disk.

mod journal;
pub mod readings;
pub mod schedule;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use chrono::TimeDelta;

use crate::{
    clock::{Clock, Moment, SimulatedClock, Time, between},
    meter::{Meter, Sample},
    motor::{Motor, cycle},
};
use journal::Journal;
use readings::Reading;
use schedule::{Begun, Run};

/// How much of a run is claimed by one write. In whole cycles, so the write falls into a reversal's dead time.
const CLAIM_SECONDS: u64 = 5 * cycle::SECONDS;
/// A start that is later than this is late, and a clock that gains more has jumped.
const TOLERANCE: TimeDelta = TimeDelta::seconds(1);
const JOULES_PER_KWH: f64 = 3.6e6;

pub struct Washer {
    clock: Clock,
    motor: Motor,
    meter: Meter,
    folder: PathBuf,
    journal: Journal,
    is_saved: bool,
    /// None while the current run waits for the time of day to reach what it has claimed.
    progress: Option<Progress>,
}

/// A run moves on by uptime, so a clock that goes back does not stretch it.
struct Progress {
    /// Its end is how far the run has come.
    reading: Reading,
    uptime: Duration,
}

impl Washer {
    pub fn open(folder: PathBuf, agent: &str, clock: Clock, motor: Motor, meter: Meter) -> Result<Self> {
        let journal = Journal::load(&folder, agent)?;
        Ok(Self { clock, motor, meter, folder, journal, is_saved: true, progress: None })
    }

    /// Does what is due, and says how soon to step again, unless the clock jumps or a schedule comes.
    pub fn step(&mut self) -> Result<Option<Duration>> {
        loop {
            let now = self.clock.now();
            self.move_on(now);
            self.take_up(now);
            if self.is_saved {
                return Ok(self.drive(now));
            }
            self.save()?;
        }
    }

    /// Lets simulated time pass, with a step whenever one is due.
    pub fn step_until(&mut self, clock: &SimulatedClock, target: Time) -> Result<()> {
        loop {
            let (wait, left) = (self.step()?, between(clock.now().time, target));
            if left.is_zero() {
                return Ok(());
            }
            clock.pass(wait.map_or(left, |wait| wait.min(left)));
        }
    }

    /// Replaces the schedule, on disk too, and gives those of its runs that have begun.
    pub fn follow(&mut self, schedule: Vec<Run>) -> Result<Vec<Begun>> {
        if schedule != self.journal.schedule {
            let is_listed = |run: &Run| schedule.iter().any(|listed| listed.offer == run.offer);
            if self.journal.current.as_ref().is_some_and(|current| !is_listed(&current.run)) {
                self.move_on(self.clock.now());
                self.end_run("is cancelled");
            }
            (self.journal.schedule, self.is_saved) = (schedule, false);
        }
        self.step()?;
        Ok(self.journal.schedule.iter().filter_map(|run| self.journal.begun(run)).cloned().collect())
    }

    /// Stops, and notes exactly how far the run has come.
    pub fn close(&mut self) -> Result<()> {
        self.move_on(self.clock.now());
        self.pause();
        if self.is_saved { Ok(()) } else { self.save() }
    }

    pub fn unsent_readings(&mut self) -> Vec<Reading> {
        self.journal.unsent.batch()
    }

    /// Sending readings again is harmless, so this is worth a write only after the last of them.
    pub fn delivered(&mut self, readings: &[Reading]) {
        self.journal.unsent.remove(readings);
        self.is_saved &= self.journal.current.is_some() || !self.journal.unsent.is_empty();
    }

    /// An SD card can stall for long, and the motor must not run on meanwhile.
    fn save(&mut self) -> Result<()> {
        self.motor.drive(None);
        self.journal.save(&self.folder)?;
        self.is_saved = true;
        Ok(())
    }

    /// Accounts for the time since the last step.
    fn move_on(&mut self, now: Moment) {
        let (Some(progress), Some(current)) = (&mut self.progress, &self.journal.current) else { return };
        let (periods, start) = (&current.run.periods, progress.reading.end);
        let end = (start + (now.uptime - progress.uptime)).min(periods.end());
        if start < end {
            let Sample { watts, estimated } = self.meter.sample(periods.draws_at(start).0);
            let energy = watts * between(start, end).as_secs_f64() / JOULES_PER_KWH;
            progress.reading.extend(Reading { start, end, energy, estimated });
        }
        progress.uptime = now.uptime;
        if end == periods.end() {
            self.end_run("is done");
        } else if now.time - end > TOLERANCE {
            // The clock was behind, so the run is taken up again where the schedule really is.
            self.pause();
        } else if end >= current.claimed {
            self.pause();
            self.claim_from(Moment { time: end, ..now });
        }
    }

    /// Begins or resumes a run whose time has come.
    fn take_up(&mut self, now: Moment) {
        if self.progress.is_some() {
            return;
        }
        if self.journal.current.as_ref().is_some_and(|it| it.claimed.max(now.time) >= it.run.periods.end()) {
            self.end_run("is over");
        }
        if self.journal.current.is_none()
            && let Some(mut run) =
                self.journal.next_run(now.time).filter(|run| run.periods.start() <= now.time).cloned()
        {
            // A wash cannot skip its first minutes.
            let late = now.time - run.periods.start();
            if late > TOLERANCE {
                run.periods.delay(TimeDelta::seconds(late.num_seconds()));
            }
            tracing::info!(offer = run.offer, until = %run.periods.end(), "a run begins");
            self.journal.begin(run);
        }
        if self.journal.current.as_ref().is_some_and(|current| current.claimed <= now.time) {
            self.claim_from(now);
        }
    }

    fn claim_from(&mut self, Moment { time, uptime }: Moment) {
        let Some(current) = &mut self.journal.current else { return };
        let (start, end) = (current.run.periods.start(), current.run.periods.end());
        let claims = between(start, time).as_secs() / CLAIM_SECONDS + 1;
        current.claimed = end.min(start + Duration::from_secs(claims * CLAIM_SECONDS));
        (self.progress, self.is_saved) = (Some(Progress { reading: Reading::empty(time), uptime }), false);
    }

    /// Ends the reading, and gives back what was claimed and not run.
    fn pause(&mut self) {
        let (Some(Progress { reading, .. }), Some(current)) = (self.progress.take(), &mut self.journal.current) else {
            return;
        };
        (current.claimed, self.is_saved) = (reading.end, false);
        self.journal.unsent.push(reading);
    }

    fn end_run(&mut self, how: &str) {
        self.motor.drive(None);
        self.pause();
        if let Some(current) = self.journal.current.take() {
            tracing::info!(offer = current.run.offer, "the run {how}");
            self.is_saved = false;
        }
    }

    fn drive(&self, now: Moment) -> Option<Duration> {
        let (Some(progress), Some(current)) = (&self.progress, &self.journal.current) else {
            self.motor.drive(None);
            let resumption = self.journal.current.as_ref().map(|current| current.claimed);
            let next = resumption.or_else(|| self.journal.next_run(now.time).map(|run| run.periods.start()));
            return next.map(|next| between(now.time, next));
        };
        let (periods, at) = (&current.run.periods, progress.reading.end);
        let (draws, until) = periods.draws_at(at);
        let phase =
            if draws { Some(cycle::follow(&self.motor, between(periods.start(), at))) } else { self.motor.drive(None) };
        [Some(between(at, until.min(current.claimed))), phase, self.meter.interval()].into_iter().flatten().min()
    }
}
