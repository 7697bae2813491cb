//! Answers that are made but not yet sent, so that a stop cuts none short.

use axum::{
    Router,
    body::{Body, HttpBody},
    middleware::map_response,
    response::Response,
};
use futures::StreamExt;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// Up to this size, a body leaves by XMPP without waiting for its reader.
const SHORT: u64 = 2048;

#[derive(Clone, Default)]
pub struct Answers {
    senders: TaskTracker,
    last_call: CancellationToken,
}

impl Answers {
    /// Holds up [`Self::finish`] until it is dropped. None once that has begun, when callers are only turned away.
    pub fn hold(&self) -> Option<TaskTrackerToken> {
        (!self.last_call.is_cancelled()).then(|| self.senders.token())
    }

    /// Resolves when connections are to end after their present answer.
    pub async fn last_call(&self) {
        self.last_call.cancelled().await;
    }

    pub async fn finish(&self) {
        self.last_call.cancel();
        self.senders.close();
        self.senders.wait().await;
    }

    /// For XMPP, which has no connection for each caller, but asks for a body's end only when the rest is on its way.
    pub fn watch(&self, router: Router) -> Router {
        let senders = self.senders.clone();
        router.layer(map_response(move |response: Response| {
            let held = (response.body().size_hint().lower() > SHORT).then(|| senders.token());
            std::future::ready(match held {
                Some(held) => response.map(|body| {
                    Body::from_stream(body.into_data_stream().inspect(move |_| {
                        let _until_the_end = &held;
                    }))
                }),
                None => response,
            })
        }))
    }
}
