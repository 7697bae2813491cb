//! How much one caller may ask, so that none can crowd out the others.

use std::{
    collections::HashMap,
    net::IpAddr,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{StatusCode, header},
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Identity, Problem, Result, Role};

/// A caller that has been quiet may use so many seconds' worth of requests at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(10).unwrap();
/// How many of its largest bodies a caller may have us hold.
const BODIES_AT_ONCE: usize = 4;
const LONGEST_PAUSE_IN_A_BODY: Duration = Duration::from_secs(60);

pub(crate) struct Rations {
    rate: Option<NonZeroU32>,
    by_name: Mutex<HashMap<String, Arc<Allowance>>>,
}

struct Allowance {
    role: Role,
    requests: Option<DefaultDirectRateLimiter>,
    bytes: Arc<Semaphore>,
}

/// The right to make one request.
pub(crate) struct Ration {
    role: Role,
    bytes: Option<Arc<Semaphore>>,
}

impl Rations {
    pub fn new(rate: Option<NonZeroU32>) -> Self {
        Self { rate, by_name: Mutex::default() }
    }

    pub fn take(&self, caller: &Identity) -> Result<Ration> {
        let (name, role) = (&caller.name, caller.role);
        if !role.is_rationed() {
            return Ok(Ration { role, bytes: None });
        }
        let allowance = self.allowance(name, role);
        if let (Some(rate), Some(Err(_))) = (self.rate, allowance.requests.as_ref().map(RateLimiter::check)) {
            return Err(too_much(format!("{name} may make {rate} requests a second: send offers in batches")));
        }
        Ok(Ration { role, bytes: Some(allowance.bytes.clone()) })
    }

    fn allowance(&self, name: &str, role: Role) -> Arc<Allowance> {
        let mut by_name = self.by_name.lock();
        if let Some(allowance) = by_name.get(name).filter(|allowance| allowance.role == role) {
            return allowance.clone();
        }
        let quota = |rate| Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS));
        let bytes = Arc::new(Semaphore::new(BODIES_AT_ONCE * role.largest_body()));
        let allowance = Arc::new(Allowance { role, requests: self.rate.map(quota).map(RateLimiter::direct), bytes });
        by_name.insert(name.into(), allowance.clone());
        allowance
    }
}

impl Ration {
    /// Takes the whole body in, within the limits. Its bytes count against the caller until the result is dropped.
    pub async fn read_body(self, request: &mut Request, received: &mut u64) -> Result<Option<OwnedSemaphorePermit>> {
        let (role, limit) = (self.role, self.role.largest_body());
        let too_large = || {
            let detail = format!("the role {role} may send bodies of at most {} MB", limit >> 20);
            Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
        };
        let length =
            request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        if length.is_some_and(|length: u64| length > limit as u64) {
            return Err(too_large());
        }
        let (mut whole, mut held) = (Vec::new(), None::<OwnedSemaphorePermit>);
        while !request.body().is_end_stream() {
            let frame = tokio::time::timeout(LONGEST_PAUSE_IN_A_BODY, request.body_mut().frame()).await;
            let frame = frame.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming"))?;
            let Some(frame) = frame else { break };
            let frame = frame.map_err(|error| Problem::unavailable(format!("the body was cut off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            *received += data.len() as u64;
            if whole.len() + data.len() > limit {
                return Err(too_large());
            }
            if let Some(bytes) = &self.bytes {
                let permit = bytes.clone().try_acquire_many_owned(data.len() as u32).map_err(|_| {
                    too_much(format!("at most {} MB of requests may wait at once", (BODIES_AT_ONCE * limit) >> 20))
                })?;
                match &mut held {
                    Some(earlier) => earlier.merge(permit),
                    None => held = Some(permit),
                }
            }
            whole.extend_from_slice(&data);
        }
        *request.body_mut() = Body::from(whole);
        Ok(held)
    }
}

fn too_much(detail: String) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
}

/// Each failure from an address is answered more slowly than the last. Valid credentials never wait.
#[derive(Default)]
pub(crate) struct FailedLogins(Mutex<HashMap<IpAddr, (u32, Instant)>>);

impl FailedLogins {
    const STEP: Duration = Duration::from_millis(250);
    const MOST_STEPS: u32 = 20;
    const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
    const MOST_ADDRESSES: usize = 10_000;

    pub fn note(&self, from: IpAddr, now: Instant) -> Duration {
        let mut failures = self.0.lock();
        if failures.len() >= Self::MOST_ADDRESSES {
            failures.clear();
        }
        let (count, last) = failures.entry(from).or_insert((0, now));
        let earlier = if now - *last < Self::FORGOTTEN_AFTER { *count } else { 0 };
        (*count, *last) = ((earlier + 1).min(Self::MOST_STEPS), now);
        Self::STEP * *count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_logins_slow_down_only_their_own_address_and_are_forgotten() {
        let (logins, now) = (FailedLogins::default(), Instant::now());
        let [one, other] = [[192, 0, 2, 1], [192, 0, 2, 2]].map(IpAddr::from);
        let delays: Vec<_> = (0..30).map(|_| logins.note(one, now).as_millis()).collect();
        assert_eq!((&delays[..3], delays[29]), (&[250, 500, 750][..], 5000));
        assert_eq!(logins.note(other, now).as_millis(), 250);
        assert_eq!(logins.note(one, now + Duration::from_secs(60)).as_millis(), 250);
    }
}
