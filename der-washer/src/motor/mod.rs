//! The motor, behind the two inputs of an H-bridge.

pub mod cycle;
pub mod pi;
pub mod simulated;

use std::{convert::Infallible, sync::Arc, time::Duration};

use embedded_hal::digital::OutputPin;
use parking_lot::Mutex;

use crate::clock::Clock;

/// How long both pins stay low before a reversal, so that the current in the winding dies down.
pub const DEAD_TIME: Duration = Duration::from_millis(100);

pub type Pin = Box<dyn OutputPin<Error = Infallible> + Send>;

/// The number is the index of the direction's pin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Right = 0,
    Left = 1,
}

#[derive(Clone, Copy)]
enum State {
    /// It has not turned since the start.
    Fresh,
    Turning(Direction),
    Stopped {
        was: Direction,
        since: Duration,
    },
    /// For good, since the program is ending.
    Halted,
}

struct Bridge {
    pins: [Pin; 2],
    state: State,
}

impl Bridge {
    fn lower(&mut self) {
        for pin in &mut self.pins {
            let Ok(()) = pin.set_low();
        }
    }
}

/// Whatever it is asked, its pins are never high together, and a reversal waits for [`DEAD_TIME`].
#[derive(Clone)]
pub struct Motor {
    bridge: Arc<Mutex<Bridge>>,
    clock: Clock,
}

impl Motor {
    /// Drives both pins low. The first is the one for right.
    pub fn new(pins: [Pin; 2], clock: Clock) -> Self {
        let mut bridge = Bridge { pins, state: State::Fresh };
        bridge.lower();
        Self { bridge: Arc::new(Mutex::new(bridge)), clock }
    }

    /// Turns or stops. If a reversal has to wait, this says for how long: ask again then.
    pub fn drive(&self, wanted: Option<Direction>) -> Option<Duration> {
        let mut bridge = self.bridge.lock();
        if let State::Turning(was) = bridge.state
            && wanted != Some(was)
        {
            bridge.lower();
            bridge.state = State::Stopped { was, since: self.clock.now().uptime };
        }
        let wanted = wanted?;
        let wait = match bridge.state {
            State::Turning(_) | State::Halted => return None,
            State::Stopped { was, since } if was != wanted => {
                (since + DEAD_TIME).saturating_sub(self.clock.now().uptime)
            }
            State::Stopped { .. } | State::Fresh => Duration::ZERO,
        };
        if !wait.is_zero() {
            return Some(wait);
        }
        let Ok(()) = bridge.pins[wanted as usize].set_high();
        bridge.state = State::Turning(wanted);
        None
    }

    /// Stops for good. It waits for the pins only briefly, since a thread that panics may be the one that holds them.
    pub fn halt(&self) {
        if let Some(mut bridge) = self.bridge.try_lock_for(Duration::from_secs(1)) {
            bridge.lower();
            bridge.state = State::Halted;
        }
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{simulated::Levels, *};
    use crate::clock::{SimulatedClock, Time};

    pub fn seeded(cases: u32) -> ProptestConfig {
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
    }

    /// Every change of the pins, with its uptime.
    pub type Trace = Arc<Mutex<Vec<(Duration, Levels)>>>;

    pub fn traced_motor(clock: &SimulatedClock, levels: Levels) -> (Motor, Trace) {
        let trace = Trace::default();
        let (changes, stamps) = (trace.clone(), clock.clone());
        let pins = simulated::watched(levels, move |levels| changes.lock().push((stamps.now().uptime, levels)));
        (Motor::new(pins, Clock::Simulated(clock.clone())), trace)
    }

    pub fn assert_safe(trace: &Trace) {
        let trace = trace.lock();
        assert!(trace.iter().all(|(_, levels)| *levels != [true, true]), "both pins were high");
        for changes in trace.windows(3) {
            let &[(_, before), (stopped, [false, false]), (started, after)] = changes else { continue };
            assert!(before == after || started - stopped >= DEAD_TIME, "{changes:?}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn no_orders_raise_both_pins_or_skip_the_dead_time(
            orders in prop::collection::vec((0..3usize, 0..160u64), 1..200),
        ) {
            let clock = SimulatedClock::new(Time::UNIX_EPOCH);
            let (motor, trace) = traced_motor(&clock, [false; 2]);
            for (order, milliseconds) in orders {
                let wanted = [Some(Direction::Right), Some(Direction::Left), None][order];
                let wait = motor.drive(wanted);
                let levels = trace.lock().last().map_or([false; 2], |(_, levels)| *levels);
                prop_assert_eq!(levels, [0, 1].map(|pin| pin == order && wait.is_none()));
                prop_assert!(wait <= Some(DEAD_TIME));
                clock.pass(Duration::from_millis(milliseconds));
            }
            assert_safe(&trace);
        }
    }

    #[test]
    fn the_pins_go_low_at_the_start_and_stay_low_after_a_halt() {
        let (motor, trace) = traced_motor(&SimulatedClock::new(Time::UNIX_EPOCH), [false, true]);
        motor.drive(Some(Direction::Right));
        motor.halt();
        motor.drive(Some(Direction::Right));
        let levels: Vec<_> = trace.lock().iter().map(|(_, levels)| *levels).collect();
        assert_eq!(levels, [[false, false], [true, false], [false, false]]);
    }
}
