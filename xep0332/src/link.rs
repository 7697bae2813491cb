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
    let (state, link) = watch::channel(Ok(session.clone()));
    let (calls, incoming) = mpsc::unbounded_channel();
    let keeper = Keeper { login, jid, state, admission: Admission::new(calls), pause: FIRST_PAUSE };
    tokio::spawn(keeper.run(connection, session));
    Ok((Client::new(Link(link.clone())), Incoming::new(Link(link), incoming)))
}

struct Keeper {
    login: Login,
    jid: Jid,
    state: watch::Sender<State>,
    admission: Admission,
    pause: Duration,
}

impl Keeper {
    async fn run(mut self, mut connection: Connection, mut session: Arc<Session>) {
        let state = self.state.clone();
        loop {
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
            connection = tokio::select! {
                connection = Box::pin(self.reconnect()) => connection,
                () = state.closed() => return,
            };
            session = Session::new(self.jid.clone());
            state.send_modify(|state| *state = Ok(session.clone()));
            tracing::info!(jid = %self.jid, "the link to the XMPP server is back");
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

    async fn reconnect(&mut self) -> Connection {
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
                    return connection;
                }
                Err(error) => {
                    // A refusal is tried again all the same, since it may be the server that is set up wrongly.
                    if is_refused && logged.replace(discriminant(&error)) != Some(discriminant(&error)) {
                        tracing::error!(jid = %self.jid, %error, "cannot reconnect until this is put right");
                    } else {
                        tracing::debug!(jid = %self.jid, %error, "cannot reconnect yet");
                    }
                    self.report(&error);
                }
            }
        }
    }
}
