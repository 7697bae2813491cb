//! A TCP proxy that behaves like a poor network.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

const LARGEST_PIECE: usize = 64 << 10;
/// How many pieces may be on their way in each direction.
const PIECES_IN_TRANSIT: usize = 256;
/// A limited link passes on what it may this often each second.
const PIECES_PER_SECOND: usize = 20;

#[derive(Clone, Copy, Default)]
struct Conditions {
    delay: Duration,
    bytes_per_second: Option<usize>,
    is_stalled: bool,
    /// How many connections there have been. Each is numbered by the count before it.
    connections: usize,
    cut_below: usize,
    frozen_below: usize,
}

/// A proxy in front of a server on loopback. It runs on a thread of its own, on the real clock, until dropped.
/// Changes apply at once, also to the connections that exist.
pub struct Proxy {
    address: SocketAddr,
    conditions: watch::Sender<Conditions>,
    _running: DropGuard,
}

impl Proxy {
    /// A proxy that passes everything on, until told otherwise.
    pub fn new(server: SocketAddr) -> Self {
        assert!(server.ip().is_loopback(), "{server} is not on loopback");
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (conditions, dropped) = (watch::Sender::default(), CancellationToken::new());
        let address = listener.local_addr().unwrap();
        let proxy = Self { address, conditions: conditions.clone(), _running: dropped.clone().drop_guard() };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(dropped.run_until_cancelled(accept(listener, server, conditions)));
        });
        proxy
    }

    /// Where to connect in place of the server.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has accepted so far.
    pub fn connections(&self) -> usize {
        self.conditions.borrow().connections
    }

    /// Delays everything by this much in each direction.
    pub fn set_delay(&self, delay: Duration) {
        self.conditions.send_modify(|now| now.delay = delay);
    }

    /// Limits each direction of each connection. What does not get through waits in the sockets' buffers.
    pub fn set_bandwidth(&self, bytes_per_second: Option<usize>) {
        self.conditions.send_modify(|now| now.bytes_per_second = bytes_per_second);
    }

    /// Passes nothing on, for old connections or new, until [`resume`](Self::resume). Nothing is lost.
    pub fn stall(&self) {
        self.conditions.send_modify(|now| now.is_stalled = true);
    }

    /// Ends a [`stall`](Self::stall).
    pub fn resume(&self) {
        self.conditions.send_modify(|now| now.is_stalled = false);
    }

    /// Stalls the present connections for good, as a router does that has forgotten them. New ones work.
    pub fn freeze(&self) {
        self.conditions.send_modify(|now| now.frozen_below = now.connections);
    }

    /// Closes the present connections at both ends, losing what was on its way. New ones work.
    pub fn cut(&self) {
        self.conditions.send_modify(|now| now.cut_below = now.connections);
    }
}

async fn accept(listener: std::net::TcpListener, server: SocketAddr, conditions: watch::Sender<Conditions>) {
    let listener = TcpListener::from_std(listener).unwrap();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let path = Path { number: conditions.borrow().connections, conditions: conditions.subscribe() };
        conditions.send_modify(|now| now.connections += 1);
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = path.once(|now| path.number < now.cut_below) => {}
                _ = path.connect(client, server) => {}
            }
        });
    }
}

/// One connection's way through the proxy.
struct Path {
    number: usize,
    conditions: watch::Receiver<Conditions>,
}

impl Path {
    async fn once(&self, holds: impl Fn(&Conditions) -> bool) -> Conditions {
        self.conditions.clone().wait_for(holds).await.map(|now| *now).unwrap_or_default()
    }

    async fn open(&self) -> Conditions {
        self.once(|now| !now.is_stalled && self.number >= now.frozen_below).await
    }

    async fn connect(&self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::join!(self.carry(from_client, to_server), self.carry(from_server, to_client));
        Ok(())
    }

    /// Carries one direction. Its end, be it a close or an error, travels like the data before it.
    async fn carry(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) {
        let (departures, mut arrivals) = mpsc::channel(PIECES_IN_TRANSIT);
        let reading = async {
            while from.readable().await.is_ok() {
                let rate = self.open().await.bytes_per_second;
                let size = rate.map_or(LARGEST_PIECE, |rate| (rate / PIECES_PER_SECOND).clamp(1, LARGEST_PIECE));
                let mut piece = Vec::with_capacity(size);
                let Ok(length @ 1..) = from.read_buf(&mut piece).await else { break };
                if let Some(rate) = rate {
                    sleep(Duration::from_secs_f64(length as f64 / rate as f64)).await;
                }
                let due = Instant::now() + self.conditions.borrow().delay;
                if departures.send((due, piece)).await.is_err() {
                    break;
                }
            }
            drop(departures);
        };
        let writing = async move {
            while let Some((due, piece)) = arrivals.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.open().await;
                to.write_all(&piece).await?;
            }
            self.open().await;
            to.shutdown().await
        };
        // A failed write means that the other end is gone, which the other direction passes on.
        let ((), _) = tokio::join!(reading, writing);
    }
}
