//! Building a service's router, so that no route can lack a guard.

use axum::{
    Router,
    middleware::{from_fn_with_state, map_response_with_state},
    routing::{MethodRouter, get},
};

use crate::{Api, Context, ErrorForm, explain_errors, gate};

/// A service, ready for both transports.
pub struct Service {
    pub router: Router,
    /// What it lists in the registry.
    pub apis: Vec<Api>,
}

pub struct Routes<S> {
    context: Context,
    router: Router<S>,
    apis: Vec<Api>,
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub fn new(context: &Context) -> Self {
        let routes = Self { context: context.clone(), router: Router::new(), apis: Vec::new() };
        routes.add(Api::ECHO, "/echo", get(async || "Got it!"))
    }

    pub fn add(mut self, api: Api, path: &str, handlers: MethodRouter<S>) -> Self {
        let guard = from_fn_with_state((self.context.clone(), api), gate::admit);
        self.router = self.router.route(path, handlers.route_layer(guard));
        if !self.apis.contains(&api) {
            self.apis.push(api);
        }
        self
    }

    pub fn finish(self, state: S, form: ErrorForm) -> Service {
        let router = self
            .router
            .fallback(async || axum::http::StatusCode::NOT_FOUND)
            .with_state(state)
            .layer(from_fn_with_state(self.context.directory.clone(), gate::identify))
            .layer(map_response_with_state(form, explain_errors));
        Service { router, apis: self.apis }
    }
}
