//! Keeps a connection to the server for as long as anybody uses it.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use xmpp_wire::{Connection, Ending};

use crate::dispatch::Dispatcher;
use crate::server::Admission;
use crate::session::Session;
use crate::{Client, ConnectError, Error, Incoming, Jid, Login};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// Components are few, and everybody waits for them.
const LONGEST_COMPONENT_PAUSE: Duration = Duration::from_secs(2);

type State = Result<Arc<Session>, Error>;

/// A handle on the link, which closes when the last one is dropped.
#[derive(Clone)]
pub(crate) struct Link(pub watch::Receiver<State>);

impl Link {
    /// The present connection, or why there is none.
    pub fn session(&self) -> State {
        self.0.borrow().clone()
    }
}

/// Logs in, and returns the means to call others and to be called.
///
/// This first login reports its failure at once. From then on the link is kept alive, and is made anew after a break.
/// It closes when every [`Client`], the [`Incoming`] and any response body still arriving have been dropped.
pub async fn connect(login: Login) -> Result<(Client, Incoming), ConnectError> {
    let (connection, jid) = login.perform(None).await?;
    let session = Session::new(jid.clone());
    let (keeper, client, incoming) = Keeper::new(login, jid, Ok(session.clone()));
    tokio::spawn(keeper.run(Some((connection, session))));
    Ok((client, incoming))
}

/// Like [`connect`], for a program that has work to do while the server is away. It never gives up on the first login,
/// and calls fail until that has succeeded. A refusal is logged as an error.
pub fn connect_in_background(login: Login) -> (Client, Incoming) {
    let jid = match &login {
        Login::Component { jid, .. } => jid.clone().into(),
        Login::Client { jid, .. } => jid.clone(),
    };
    let (keeper, client, incoming) = Keeper::new(login, jid, Err(Error::LinkDown("not logged in yet".into())));
    tokio::spawn(keeper.run(None));
    (client, incoming)
}

struct Keeper {
    login: Login,
    jid: Jid,
    state: watch::Sender<State>,
    admission: Admission,
    pause: Duration,
}

impl Keeper {
    fn new(login: Login, jid: Jid, first: State) -> (Self, Client, Incoming) {
        let (state, link) = watch::channel(first);
        let (calls, incoming) = mpsc::unbounded_channel();
        let keeper = Self { login, jid, state, admission: Admission::new(calls), pause: FIRST_PAUSE };
        (keeper, Client::new(Link(link.clone())), Incoming::new(Link(link), incoming))
    }

    async fn run(mut self, mut first: Option<(Connection, Arc<Session>)>) {
        let state = self.state.clone();
        loop {
            let (connection, session) = match first.take() {
                Some(first) => first,
                None => tokio::select! {
                    next = Box::pin(self.reconnect()) => next,
                    () = state.closed() => return,
                },
            };
            let since = Instant::now();
            let ending = self.carry(connection, &session).await;
            session.end(&self.report(&ending));
            if state.is_closed() {
                return;
            }
            tracing::warn!(jid = %self.jid, reason = %ending, "lost the link to the XMPP server");
            // A link that breaks right after each login must back off too.
            if since.elapsed() > LONGEST_PAUSE {
                self.pause = FIRST_PAUSE;
            }
        }
    }

    /// Runs one connection to its end, and ends it cleanly once nobody is left to use it.
    async fn carry(&self, connection: Connection, session: &Arc<Session>) -> Ending {
        let dispatcher = Dispatcher { session, admission: &self.admission };
        let mut running = std::pin::pin!(connection.run(&dispatcher, &session.outbox));
        tokio::select! {
            ending = &mut running => ending,
            () = self.state.closed() => {
                session.outbox.close(&Ending::Closed);
                running.await
            }
        }
    }

    fn report(&self, reason: &impl ToString) -> Error {
        let error = Error::LinkDown(reason.to_string());
        self.state.send_modify(|state| *state = Err(error.clone()));
        error
    }

    async fn reconnect(&mut self) -> (Connection, Arc<Session>) {
        let mut logged = None;
        loop {
            // The jitter spreads out the devices that all lost the same server.
            sleep(self.pause.mul_f64(rand::random_range(0.25..1.0))).await;
            let outcome = self.login.perform(Some(&self.jid)).await;
            let is_refused = outcome.as_ref().is_err_and(|error| !error.is_transient());
            let longest = if self.jid.is_bare() && !is_refused { LONGEST_COMPONENT_PAUSE } else { LONGEST_PAUSE };
            self.pause = (self.pause * 2).min(longest);
            match outcome {
                Ok((connection, jid)) => {
                    self.jid = jid;
                    let session = Session::new(self.jid.clone());
                    self.state.send_modify(|state| *state = Ok(session.clone()));
                    tracing::info!(jid = %self.jid, "the link to the XMPP server is up");
                    return (connection, session);
                }
                Err(error) => {
                    // A refusal is tried again all the same, since it may be the server that is set up wrongly.
                    if is_refused && logged.replace(discriminant(&error)) != Some(discriminant(&error)) {
                        tracing::error!(jid = %self.jid, %error, "cannot connect until this is put right");
                    } else {
                        tracing::debug!(jid = %self.jid, %error, "cannot connect yet");
                    }
                    self.report(&error);
                }
            }
        }
    }
}
