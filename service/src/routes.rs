//! Building a service's router, so that no route can lack a guard.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Request},
    handler::Handler,
    http::{Method, StatusCode, header},
    middleware::{from_fn_with_state, map_request, map_response_with_state},
    routing::{MethodRouter, delete, get, post, put},
};
use serde::Serialize;

use crate::{
    Api, Context, ErrorForm, explain_errors,
    gate::{self, Guard},
    membership::Place,
    metrics::{self, RouteMetrics},
};

/// A service, ready for both transports.
pub struct Service {
    pub router: Router,
    /// The APIs that it lists in the registry, each with its first route.
    pub apis: Vec<Place>,
    /// The types of event that it is to be sent.
    pub subscriptions: Vec<Place>,
}

#[derive(Clone, Serialize)]
struct Route {
    method: &'static str,
    path: &'static str,
    service: Api,
}

pub struct Routes<S> {
    context: Context,
    router: Router<S>,
    routes: Vec<Route>,
    subscriptions: Vec<Place>,
}

macro_rules! methods {
    ($($method:ident = $name:literal),*) => {$(
        pub fn $method<T: 'static>(self, api: Api, path: &'static str, handler: impl Handler<T, S>) -> Self {
            self.add(Route { method: $name, path, service: api }, $method(handler))
        }
    )*};
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    pub fn new(context: &Context) -> Self {
        let gate = context.gate.clone();
        Self::part(context)
            .get(Api::ECHO, "/echo", async || "Got it!")
            .get(Api::METRICS, "/metrics", metrics::show)
            .get(Api::CALLS, "/calls/{id}", async move |Path(id): Path<String>| gate.calls.check(&id))
    }

    /// Some of a service's routes, to be [merged](Self::merge) into the rest.
    pub fn part(context: &Context) -> Self {
        Self { context: context.clone(), router: Router::new(), routes: Vec::new(), subscriptions: Vec::new() }
    }

    /// Adds routes that have a state of their own.
    pub fn merge<T: Clone + Send + Sync + 'static>(mut self, part: Routes<T>, state: T) -> Self {
        self.routes.extend(part.routes);
        self.subscriptions.extend(part.subscriptions);
        Self { router: self.router.merge(part.router.with_state(state)), ..self }
    }

    methods!(get = "GET", post = "POST", put = "PUT", delete = "DELETE");

    /// An action that the Arrowhead pilot's clients ask for with `GET`. Such a request is treated as a `POST`.
    pub fn post_or_get<T: 'static>(self, api: Api, path: &'static str, handler: impl Handler<T, S>) -> Self {
        let mut routes = self.post(api, path, handler.clone());
        // axum would give a HEAD to the handler for GET, and a link checker must not start a washer.
        let by_get = routes.guarded(api, get(handler).head(async || StatusCode::METHOD_NOT_ALLOWED));
        routes.router = routes.router.route(path, by_get.route_layer(map_request(as_post)));
        routes.routes.push(Route { method: "GET", path, service: api });
        routes
    }

    /// Has the Event Handler send each event of this type to `handler`, at least once.
    pub fn on_event<T: 'static>(mut self, event_type: &str, path: &'static str, handler: impl Handler<T, S>) -> Self {
        self.subscriptions.push(Place { name: event_type.into(), path: path.into() });
        self.post(Api::NOTIFICATION, path, handler)
    }

    fn add(mut self, route: Route, handler: MethodRouter<S>) -> Self {
        let handler = self.guarded(route.service, handler);
        self.router = self.router.route(route.path, handler);
        self.routes.push(route);
        self
    }

    fn guarded(&self, api: Api, handler: MethodRouter<S>) -> MethodRouter<S> {
        let provider = self.context.name.clone();
        let guard =
            Guard { gate: self.context.gate.clone(), metrics: RouteMetrics::new(&provider, api), provider, api };
        handler.route_layer(from_fn_with_state(Arc::new(guard), gate::guard))
    }

    pub fn finish(self, state: S, form: ErrorForm) -> Service {
        let all = [&self.routes[..], &[Route { method: "GET", path: "/routes", service: Api::ECHO }]].concat();
        let Self { context, router, routes, subscriptions } = self.get(Api::ECHO, "/routes", async move || Json(all));
        let router = router
            .fallback(move |request: Request| gate::no_such_route(context.gate.clone(), request))
            .with_state(state)
            .layer(map_response_with_state(form, explain_errors));
        // Hearing its events has no route here, but a rule can grant it.
        let mut apis = vec![Place { name: Api::EVENTS.name.into(), path: String::new() }];
        for Route { path, service, .. } in routes {
            if apis.iter().all(|listed| listed.name != service.name) {
                apis.push(Place { name: service.name.into(), path: path.into() });
            }
        }
        Service { router, apis, subscriptions }
    }
}

/// Any page can make a browser send a `GET`, so its cookies must not count.
async fn as_post(mut request: Request) -> Request {
    *request.method_mut() = Method::POST;
    request.headers_mut().remove(header::COOKIE);
    request
}
