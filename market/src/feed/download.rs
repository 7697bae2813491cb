//! One request for prices.

use std::{error::Error, time::Duration};

use chrono::{DateTime, TimeDelta};
use flexoffer::{PriceFile, Time};
use reqwest::{Client, Response, StatusCode, Url, header::RETRY_AFTER, redirect::Policy};
use vme_service::{compute, is_loopback};

use super::source::Source;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_MEGABYTES: usize = 16;
const MOST_REDIRECTS: usize = 5;
/// A wrong `Retry-After` must not end the fetching for good.
const LONGEST_WAIT: TimeDelta = TimeDelta::days(1);
/// A refused token will not be taken soon, and publishers ban those that keep trying.
const WAIT_AFTER_REFUSAL: TimeDelta = TimeDelta::hours(1);

pub struct Failure {
    /// Free of the token and the URL.
    pub message: String,
    /// How long to leave the server alone, if that is more than usual.
    pub wait: TimeDelta,
    pub is_rate_limit: bool,
}

impl Failure {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), wait: TimeDelta::zero(), is_rate_limit: false }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        Self::new(Vec::from_iter(causes.map(ToString::to_string)).join(": "))
    }
}

/// The prices at `url`, and the file that held them.
pub async fn download(source: &Source, url: &str, now: Time) -> Result<(PriceFile, Vec<u8>), Failure> {
    let url = Url::parse(url).map_err(Failure::new)?;
    let request = client(&url)?.get(url);
    let mut response =
        source.bearer().into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await?;
    let (status, wait) = (response.status(), retry_after(&response, now));
    let answered = format!("the server answered {status}");
    if status == StatusCode::TOO_MANY_REQUESTS || (wait.is_some() && !status.is_success()) {
        return Err(Failure { message: answered, wait: wait.unwrap_or_default(), is_rate_limit: true });
    }
    if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status) {
        return Err(Failure { wait: WAIT_AFTER_REFUSAL, ..Failure::new(format!("{answered}; check VME_PRICE_TOKEN")) });
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MOST_MEGABYTES << 20 {
            return Err(Failure::new(format!("the answer is larger than {MOST_MEGABYTES} MB")));
        }
        body.extend_from_slice(&chunk);
    }
    let source = source.clone();
    let read = compute(move || {
        Ok(match PriceFile::read(&body, &source.options) {
            Ok(file) if status == StatusCode::OK => Ok((file, body)),
            _ if status == StatusCode::OK => Err(explain(&source, &body)),
            _ => Err(format!("{answered}: {}", explain(&source, &body)).trim_end_matches([':', ' ']).to_owned()),
        })
    });
    read.await.map_err(Failure::new)?.map_err(Failure::new)
}

/// Why a body gave no prices. The token goes first, or a message that is cut short could keep a part of it.
fn explain(source: &Source, body: &[u8]) -> String {
    let text = match flexoffer::decode(body) {
        Ok(text) => source.without_token(&text),
        Err(error) => return error.to_string(),
    };
    let is_remark = text.trim().lines().count() == 1 && text.len() < 200 && !text.contains(['<', '{', '"']);
    if is_remark {
        return text.trim().replace(char::is_control, " ");
    }
    PriceFile::read(text.as_bytes(), &source.options).err().map(|error| error.to_string()).unwrap_or_default()
}

fn client(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder()
        .user_agent(concat!("vme/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .redirect(Policy::limited(MOST_REDIRECTS))
        .https_only(url.scheme() == "https")
        // It would show the URL, with the token, to wherever a redirect leads.
        .referer(false);
    match (url.host_str().is_some_and(is_loopback), url.scheme()) {
        // This works also on a system that has no certificates to load.
        (true, "http") => builder.no_proxy().tls_certs_only([]).build(),
        (true, _) => builder.no_proxy().build(),
        (false, _) => builder.build(),
    }
}

/// The header has either seconds or a date.
fn retry_after(response: &Response, now: Time) -> Option<TimeDelta> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds =
        text.parse().ok().or_else(|| Some(DateTime::parse_from_rfc2822(text).ok()?.timestamp() - now.timestamp()));
    Some(TimeDelta::seconds(seconds?.clamp(0, LONGEST_WAIT.num_seconds())))
}
