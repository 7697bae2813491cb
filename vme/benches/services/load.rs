//! Keeping a server busy. The callers share its cores, so they do as little as they can.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::server::Server;

pub const CALLERS: usize = 128;
const WARM_UP: Duration = Duration::from_secs(2);
const MEASURED: Duration = Duration::from_secs(5);

/// Numbers the calls of one measurement.
#[derive(Clone)]
pub struct Calls {
    count: Arc<AtomicUsize>,
    end: Instant,
}

impl Iterator for Calls {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        (Instant::now() < self.end).then(|| self.count.fetch_add(1, Relaxed))
    }
}

/// Calls a second, from callers that each make one call after the other.
pub async fn rate<F>(caller: impl Fn(Calls) -> F) -> Result<f64>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let calls = Calls { count: Arc::default(), end: Instant::now() + WARM_UP + MEASURED };
    let callers: Vec<_> = (0..CALLERS).map(|_| tokio::spawn(caller(calls.clone()))).collect();
    tokio::time::sleep(WARM_UP).await;
    let (before, began) = (calls.count.load(Relaxed), Instant::now());
    try_join_all(callers).await?.into_iter().collect::<Result<()>>()?;
    Ok((calls.count.load(Relaxed) - before) as f64 / began.elapsed().as_secs_f64())
}

/// By HTTP as the operator. Each answer must be a 200 that holds `expected`.
pub async fn http_rate(
    server: &Server,
    route: &str,
    body: impl Fn(usize) -> String + Clone + Send + 'static,
    expected: &'static str,
) -> Result<f64> {
    let head = format!("{route} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n", server.http, server.token);
    rate(|calls| {
        let (address, head, body) = (server.http.clone(), head.clone(), body.clone());
        async move {
            let (mut socket, mut answer) = (TcpStream::connect(address).await?, Vec::with_capacity(16 << 10));
            socket.set_nodelay(true)?;
            for body in calls.map(body) {
                socket.write_all(format!("{head}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
                answer.clear();
                while !is_whole(&answer)? {
                    ensure!(socket.read_buf(&mut answer).await? > 0, "the server hung up");
                }
                let answer = str::from_utf8(&answer)?;
                ensure!(answer.starts_with("HTTP/1.1 200") && answer.contains(expected), "{answer}");
            }
            Ok(())
        }
    })
    .await
}

fn is_whole(answer: &[u8]) -> Result<bool> {
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(head) = response.parse(answer)? else { return Ok(false) };
    let length = response.headers.iter().find(|header| header.name == "content-length").context("no length")?;
    Ok(answer.len() >= head + str::from_utf8(length.value)?.parse::<usize>()?)
}
