//! The clock, and work that is due at a time on it.
//!
//! All background work is a job, so a simulated clock can tell when everything is done and jump to what is due next.

use std::{
    cmp::Ordering,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use chrono::{SubsecRound, TimeDelta, Utc};
use flexoffer::Time;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use crate::{Problem, Result};

const LONGEST_RETRY_SECONDS: i64 = 30;
/// About one warning an hour, for a job that keeps failing.
const FAILURES_PER_WARNING: u32 = 120;
/// Each home that is away has a job that fails, and all of them may be away at once.
const WARNINGS_PER_MINUTE: u32 = 20;
/// The system's clock can jump, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// One run of a job. It says when to run again, if at all.
type Run = BoxFuture<'static, Result<Option<Time>>>;

#[derive(Clone)]
pub struct Jobs(Arc<Shared>);

struct Shared {
    agenda: Mutex<Agenda>,
    changed: Notify,
}

#[derive(Default)]
struct Agenda {
    simulated_time: Option<Time>,
    jobs: HashMap<String, Job>,
    /// The jobs that are not running, by when they are due.
    waiting: BTreeSet<(Time, String)>,
    /// A minute, and how many warnings were due in it.
    warnings: (i64, u32),
}

struct Job {
    work: Arc<dyn Fn() -> Run + Send + Sync>,
    due: Option<Time>,
    running: bool,
    failures: u32,
}

impl Jobs {
    /// With `simulated_time`, the clock starts there and moves only by [`Self::advance_to`].
    pub fn new(simulated_time: Option<Time>) -> Self {
        let agenda = Mutex::new(Agenda { simulated_time, ..Agenda::default() });
        Self(Arc::new(Shared { agenda, changed: Notify::new() }))
    }

    pub fn now(&self) -> Time {
        self.0.agenda.lock().now()
    }

    /// Has the job of this name run at `time` or sooner. It never runs twice at once, and is retried if it fails.
    pub fn run_by<F>(&self, time: Time, name: String, work: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Option<Time>>> + Send + 'static,
    {
        let mut agenda = self.0.agenda.lock();
        let work = Arc::new(move || work().boxed());
        agenda.jobs.entry(name.clone()).or_insert(Job { work, due: None, running: false, failures: 0 });
        agenda.bring_forward(name, Some(time));
        self.0.changed.notify_waiters();
    }

    /// Runs the jobs as they fall due, until it is dropped.
    pub async fn run(self) {
        let mut running = JoinSet::new();
        loop {
            let changed = self.0.changed.notified();
            let sleep = {
                let mut agenda = self.0.agenda.lock();
                while let Some((name, run)) = agenda.start_next() {
                    let run = std::panic::AssertUnwindSafe(run).catch_unwind();
                    running
                        .spawn(run.map(|end| (name, end.unwrap_or_else(|_| Err(Problem::internal("a job panicked"))))));
                }
                let next = agenda.waiting.first().filter(|_| agenda.simulated_time.is_none());
                next.map(|(due, _)| (*due - agenda.now()).to_std().unwrap_or_default().min(LONGEST_SLEEP))
            };
            tokio::select! {
                () = changed => {}
                () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => {}
                Some(Ok((name, result))) = running.join_next() => {
                    self.0.agenda.lock().finish(name, result);
                    self.0.changed.notify_waiters();
                }
            }
        }
    }

    /// Moves a simulated clock on, and returns once every job that fell due on the way has run at its own time.
    pub async fn advance_to(&self, target: Time) -> Result<()> {
        loop {
            let changed = self.0.changed.notified();
            {
                let mut agenda = self.0.agenda.lock();
                let now = agenda.simulated_time.ok_or_else(|| Problem::conflict("the clock is not simulated"))?;
                let next = agenda.waiting.first().map(|(due, _)| *due);
                let idle = agenda.jobs.len() == agenda.waiting.len() && next.is_none_or(|due| due > now);
                if idle {
                    let next = next.filter(|due| *due <= target);
                    agenda.simulated_time = Some(next.unwrap_or(target.max(now)));
                    if next.is_none() {
                        return Ok(());
                    }
                    self.0.changed.notify_waiters();
                }
            }
            changed.await;
        }
    }
}

impl Agenda {
    fn now(&self) -> Time {
        self.simulated_time.unwrap_or_else(|| Utc::now().trunc_subsecs(3))
    }

    /// Makes a job due by `time`, and forgets one that is neither running nor due.
    fn bring_forward(&mut self, name: String, time: Option<Time>) {
        let Some(job) = self.jobs.get_mut(&name) else { return };
        if let Some(due) = job.due {
            self.waiting.remove(&(due, name.clone()));
        }
        job.due = job.due.into_iter().chain(time).min();
        match (job.running, job.due) {
            (true, _) => {}
            (false, Some(due)) => drop(self.waiting.insert((due, name))),
            (false, None) => drop(self.jobs.remove(&name)),
        }
    }

    fn start_next(&mut self) -> Option<(String, Run)> {
        self.waiting.first().filter(|(due, _)| *due <= self.now())?;
        let (_, name) = self.waiting.pop_first()?;
        let job = self.jobs.get_mut(&name)?;
        (job.due, job.running) = (None, true);
        let work = job.work.clone();
        // Called later, since the agenda is locked now.
        Some((name, async move { work().await }.boxed()))
    }

    fn finish(&mut self, name: String, result: Result<Option<Time>>) {
        let now = self.now();
        let Some(job) = self.jobs.get_mut(&name) else { return };
        job.running = false;
        job.failures = if result.is_ok() { 0 } else { job.failures.saturating_add(1) };
        let next = result.unwrap_or_else(|problem| {
            crate::metrics::JOB_FAILURES.inc();
            if job.failures % FAILURES_PER_WARNING == 1 {
                let minute = now.timestamp() / 60;
                self.warnings = (minute, if self.warnings.0 == minute { self.warnings.1 + 1 } else { 1 });
                match self.warnings.1.cmp(&WARNINGS_PER_MINUTE) {
                    Ordering::Less => tracing::warn!("{name} failed and will be retried: {problem}"),
                    Ordering::Equal => tracing::warn!("more jobs are failing, which --log info names"),
                    Ordering::Greater => tracing::info!("{name} failed and will be retried: {problem}"),
                }
            }
            Some(now + TimeDelta::seconds(2_i64.saturating_pow(job.failures - 1).min(LONGEST_RETRY_SECONDS)))
        });
        self.bring_forward(name, next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time::UNIX_EPOCH + TimeDelta::seconds(seconds)
    }

    /// Runs a job by each of `times`, and gives the seconds at which it ran within an hour.
    async fn runs(times: &[i64], outcome: fn(&Jobs, usize) -> Result<Option<Time>>) -> Vec<i64> {
        let jobs = Jobs::new(Some(at(0)));
        let log = Arc::new(Mutex::new(Vec::new()));
        for &time in times {
            let (clock, log) = (jobs.clone(), log.clone());
            jobs.run_by(at(time), "job".into(), move || {
                let (clock, log) = (clock.clone(), log.clone());
                async move {
                    log.lock().push(clock.now().timestamp());
                    let count = log.lock().len();
                    outcome(&clock, count)
                }
            });
        }
        tokio::spawn(jobs.clone().run());
        jobs.advance_to(at(3600)).await.unwrap();
        assert_eq!(jobs.now(), at(3600));
        log.lock().clone()
    }

    #[tokio::test]
    async fn a_job_runs_once_at_the_earliest_time_asked_for() {
        assert_eq!(runs(&[90, 30, 60], |_, _| Ok(None)).await, [30]);
    }

    #[tokio::test]
    async fn a_job_sets_its_own_next_run() {
        assert_eq!(runs(&[0], |jobs, _| Ok(Some(jobs.now() + TimeDelta::seconds(1800)))).await, [0, 1800, 3600]);
    }

    #[tokio::test]
    async fn failures_are_retried_ever_more_slowly() {
        let outcome = |_: &Jobs, count| if count < 8 { Err(Problem::unavailable("down")) } else { Ok(None) };
        assert_eq!(runs(&[0], outcome).await, [0, 1, 3, 7, 15, 31, 61, 91]);
    }

    #[tokio::test]
    async fn a_job_that_is_asked_for_while_it_runs_runs_again() {
        let outcome = |jobs: &Jobs, count| {
            if count == 1 {
                jobs.run_by(at(20), "job".into(), async || Ok(None));
            }
            Ok(None)
        };
        assert_eq!(runs(&[10], outcome).await, [10, 20]);
    }

    #[tokio::test]
    async fn a_job_that_panics_is_retried() {
        assert_eq!(runs(&[5], |_, count| if count == 1 { panic!("once") } else { Ok(None) }).await, [5, 6]);
    }
}
