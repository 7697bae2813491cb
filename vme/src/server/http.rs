//! Serving HTTP and HTTPS. This only tells the gate who is at the other end.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, http::Request};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::Service;
use vme_service::{Peer, sha256};

use super::answers::Answers;

const MOST_CONNECTIONS: usize = 20_000;
/// Loopback has no such limit, since a proxy brings all callers from there.
const MOST_FROM_ONE_ADDRESS: usize = 1000;
const LARGEST_HEAD: usize = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long a connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a caller that has been refused may go on sending.
const LINGER: Duration = Duration::from_secs(30);
/// The pause after a failed `accept`, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const CROWDED: &str =
    "HTTP/1.1 503 Too many connections\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

/// Serves for ever.
pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router, answers: Answers) {
    let seats = Arc::new(Seats::default());
    loop {
        let (socket, ip) = match listener.accept().await {
            Ok((socket, from)) => (socket, from.ip().to_canonical()),
            Err(error) => {
                tracing::warn!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Some(seat) = seats.take(ip) else {
            // A connection without a seat must not hold anything, so it is told why only if that takes no handshake.
            let _ = socket
                .into_std()
                .map(|mut socket| tls.is_none().then(|| std::io::Write::write(&mut socket, CROWDED.as_bytes())));
            continue;
        };
        tokio::spawn(greet(socket, seat, tls.clone(), router.clone(), answers.clone()));
    }
}

async fn greet(socket: TcpStream, seat: Seat, tls: Option<TlsAcceptor>, router: Router, answers: Answers) {
    let _ = socket.set_nodelay(true);
    let Some(tls) = tls else {
        return converse(socket, Peer { ip: seat.ip, is_encrypted: false, certificate: None }, router, answers).await;
    };
    match timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)).await.unwrap_or_else(|late| Err(late.into())) {
        Ok(stream) => {
            let certificate =
                stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|own| sha256(own).into());
            converse(stream, Peer { ip: seat.ip, is_encrypted: true, certificate }, router, answers).await;
        }
        Err(error) => tracing::debug!("no TLS with {}: {error}", seat.ip),
    }
}

async fn converse(mut stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, router: Router, answers: Answers) {
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|mut request: Request<Incoming>| {
        has_asked.store(true, Relaxed);
        request.extensions_mut().insert(peer.clone());
        router.clone().call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    http.max_buf_size(LARGEST_HEAD).max_header_size(LARGEST_HEAD);
    let ending = {
        let held = answers.hold();
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            ending = &mut connection => ending,
            () = answers.last_call(), if held.is_some() => {
                // One that is about to ask is told that we are stopping, if there is time.
                if has_asked.load(Relaxed) {
                    connection.as_mut().graceful_shutdown();
                } else {
                    drop(held);
                }
                connection.await
            }
        }
    };
    if let Err(error) = ending {
        tracing::debug!("HTTP with {} ended: {error}", peer.ip);
    }
    // Closing a socket that has unread bytes resets it, and the caller would never learn why it was refused.
    let linger = async {
        let _ = stream.shutdown().await;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, linger).await;
}

/// How many connections there are in all, and from each address.
#[derive(Default)]
struct Seats(Mutex<(usize, HashMap<IpAddr, usize>)>);

struct Seat {
    seats: Arc<Seats>,
    ip: IpAddr,
}

impl Seats {
    fn take(self: &Arc<Self>, ip: IpAddr) -> Option<Seat> {
        let (all, by_address) = &mut *self.0.lock();
        let from_there = by_address.get(&ip).copied().unwrap_or(0);
        if *all >= MOST_CONNECTIONS || from_there >= MOST_FROM_ONE_ADDRESS && !ip.is_loopback() {
            return None;
        }
        *all += 1;
        by_address.insert(ip, from_there + 1);
        Some(Seat { seats: self.clone(), ip })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let (all, by_address) = &mut *self.seats.0.lock();
        *all -= 1;
        if let Some(others @ 1..) = by_address.remove(&self.ip).map(|count| count - 1) {
            by_address.insert(self.ip, others);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_cannot_take_all_connections() {
        let seats = Arc::new(Seats::default());
        let take_all = |ip: [u8; 4]| Vec::from_iter(std::iter::from_fn(|| seats.take(ip.into())));
        let (greedy, local) = (take_all([192, 0, 2, 1]), take_all([127, 0, 0, 1]));
        assert_eq!((greedy.len(), local.len()), (1000, 19_000));
        drop(greedy);
        assert_eq!(take_all([192, 0, 2, 1]).len(), 1000);
    }
}
