//! Starting everything in order (databases, identities, the hub, the core services, the rest), and stopping it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use tokio::{sync::Mutex, task::JoinHandle, time::timeout};
use vme_core_services::{Core, NAMES, Parts};
use vme_migrations::Database;
use vme_service::{Context, Gate, Jobs, Role, membership::Bookmark};
use xep0332::{BareJid, Incoming};

use super::{
    answers::Answers,
    certificates::{Renewal, Slot},
    clock,
    folder::{Addresses, Folder},
    host::{self, Host, Hosted, patiently},
    http,
    hub::Accounts,
    listeners::Listeners,
    settings::{Part, Settings, guest},
};

/// Whatever takes longer is cut off, which is as safe as a crash.
const LONGEST_DRAIN: Duration = Duration::from_secs(25);
/// For the last answers to leave their sockets.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// The dashboard asks for the time more often than this.
const LONGEST_GLANCE_AWAY: Duration = Duration::from_secs(10);

/// A running server. All its parts end together with the runtime, so none sees another go and complains.
pub struct Server {
    pub addresses: Addresses,
    tasks: Mutex<FuturesUnordered<JoinHandle<()>>>,
    answers: Answers,
    core: Option<Arc<Core>>,
    /// Of the first service.
    context: Context,
}

impl Server {
    /// Returns once every service answers.
    pub async fn start(settings: &Settings) -> Result<Self> {
        let (folder, domain) = (Folder::claim(&settings.data, guest(&settings.parts))?, settings.domain.clone());
        let listeners = Listeners::open(settings)?;
        let (addresses, endpoint) = (listeners.addresses(settings, &domain)?, listeners.endpoint(settings)?);
        let open = async |(part, name): (&Part, &String)| anyhow::Ok((*part, settings.storage.open(name).await?));
        let databases = BTreeMap::from_iter(try_join_all(settings.parts.iter().map(open)).await?);

        let gate = Arc::new(Gate::new(settings.insecure, settings.rate_limit));
        let xmpp_server =
            settings.xmpp_server.clone().or(addresses.components.clone()).context("there is no XMPP server")?;
        let host = Host { settings, xmpp_server, domain, gate, jobs: Jobs::new(settings.simulated_time) };
        let core = match databases.get(&Part::Core) {
            Some(database) => Some(open_core(&host, &folder, database.clone(), addresses.clone()).await?),
            None => None,
        };

        let (tasks, certificate) = (FuturesUnordered::new(), Arc::<Slot>::default());
        let mut hub_for_clients = None;
        if let Some(((clients, components), core)) = listeners.hub.zip(core.clone()) {
            let (gate, domain) = (host.gate.clone(), host.domain.clone());
            let hub = Accounts { core, gate, domain, component_secret: settings.component_secret.clone() }
                .hub(&certificate)?;
            tasks.push(tokio::spawn(hub.clone().serve_components(components)));
            hub_for_clients = Some(hub.serve_clients(clients));
        }

        let (mut services, mut incoming) = start_services(&host, core.as_ref(), &databases).await?;
        let answers = Answers::default();
        let mut serve = |services: &[Hosted]| {
            for (hosted, incoming) in services.iter().zip(incoming.drain(..services.len())) {
                tasks.push(tokio::spawn(incoming.serve(answers.watch(hosted.service.router.clone()))));
            }
        };
        // The others answer only once they know who may call them.
        let (of_core, others) = services.split_at(if core.is_some() { NAMES.len() } else { 0 });
        serve(of_core);
        for hosted in &services {
            host.join(hosted, &endpoint).await?;
        }
        let context = services.first().context("there is no service to run")?.context.clone();
        tasks.push(match core.clone() {
            Some(core) => tokio::spawn(core.run()),
            None => {
                let known = patiently(|| context.catch_up(Bookmark::default()), |problem| !problem.is_final()).await?;
                tokio::spawn(context.clone().follow_directory(known))
            }
        });
        serve(others);

        if settings.simulated_time.is_some() {
            // An outside XMPP server has no such component, and each process has its own clock.
            let (context, incoming) = match hub_for_clients {
                Some(_) => host.connect("clock").await.map(|(context, incoming)| (context, Some(incoming)))?,
                None => (Context { name: "clock".into(), ..context.clone() }, None),
            };
            let service = clock::service(&context);
            incoming.into_iter().for_each(|incoming| tasks.push(tokio::spawn(incoming.serve(service.router.clone()))));
            services.push(Hosted { role: Role::Core, context, service });
        }

        let own = settings.own_certificate.clone().map(|files| (Arc::default(), files));
        let hosts = hosts(&host.domain, endpoint.host);
        let tls = Renewal { context: context.clone(), hosts, issued: certificate, own }.start().await?;
        let dashboard = core.as_ref().map(|core| core.sign_in_routes().merge(vme_web::router()));
        let router = host::router(&services, databases.into_values().collect()).merge(dashboard.unwrap_or_default());
        folder.publish(&addresses)?;
        tasks.push(tokio::spawn(host.jobs.run()));
        hub_for_clients.into_iter().for_each(|serving| tasks.push(tokio::spawn(serving)));
        tasks.push(tokio::spawn(http::serve(listeners.http, None, router.clone(), answers.clone())));
        tasks.push(tokio::spawn(http::serve(listeners.https, Some(tls.into()), router, answers.clone())));
        tokio::spawn(async move {
            let _claimed = folder;
            std::future::pending::<()>().await;
        });
        Ok(Self { addresses, tasks: tasks.into(), answers, core, context })
    }

    /// A link that signs an identity in to the dashboard once. Only the process with the core has a dashboard.
    pub async fn sign_in_link(&self, name: &str) -> Result<String> {
        Ok(self.core.as_ref().context("this process has no dashboard")?.sign_in_link(name).await?)
    }

    /// On a simulated clock, which stays where it is.
    pub async fn finish_due_jobs(&self) -> Result<()> {
        Ok(self.context.jobs.advance_to(self.context.now()).await?)
    }

    /// Whether somebody has the dashboard in view.
    pub fn is_watched(&self) -> bool {
        self.core.as_ref().and_then(|core| core.last_look()).is_some_and(|look| look.elapsed() < LONGEST_GLANCE_AWAY)
    }

    /// Resolves if any part stops, so that the server never limps on half alive.
    pub async fn failure(&self) -> anyhow::Error {
        match self.tasks.lock().await.next().await {
            Some(Err(panic)) => panic.into(),
            _ => anyhow!("a part of the server has stopped"),
        }
    }

    /// Answers the requests that are under way and no others, and hands in the last counts.
    pub async fn drain(&self) {
        let drain = async {
            self.context.gate.drain().await;
            self.answers.finish().await;
            match &self.core {
                Some(core) => core.store_usage().await,
                None => self.context.hand_in_usage(Bookmark::default()).await.map(drop),
            }
        };
        match timeout(LONGEST_DRAIN, drain).await {
            Ok(Ok(())) => {}
            Ok(Err(problem)) => tracing::info!("the last calls were not accounted for: {problem}"),
            Err(_) => tracing::warn!("stopping, although requests are still under way"),
        }
        tokio::time::sleep(LAST_WORDS).await;
    }
}

async fn open_core(host: &Host<'_>, folder: &Folder, database: Database, addresses: Addresses) -> Result<Arc<Core>> {
    let parts = Parts {
        database,
        gate: host.gate.clone(),
        jobs: host.jobs.clone(),
        addresses,
        authority: folder.authority()?,
        token_key: folder.token_key()?,
        component_secret: host.settings.component_secret.clone(),
    };
    Ok(Core::open(parts, &folder.operator_token()?).await?)
}

/// Connects and starts each service, the core's first. None answers yet.
async fn start_services(
    host: &Host<'_>,
    core: Option<&Arc<Core>>,
    databases: &BTreeMap<Part, Database>,
) -> Result<(Vec<Hosted>, Vec<Incoming>)> {
    let (mut services, mut incoming) = (Vec::new(), Vec::new());
    let mut connect = async |name: &str| {
        let (context, requests) = host.connect(name).await?;
        incoming.push(requests);
        anyhow::Ok(context)
    };
    if let Some(core) = core {
        let [registry, authorization, orchestrator, events] = NAMES;
        let contexts = [
            connect(registry).await?,
            connect(authorization).await?,
            connect(orchestrator).await?,
            connect(events).await?,
        ];
        let started = core.services(contexts.clone()).into_iter().zip(contexts);
        services.extend(started.map(|(service, context)| Hosted { role: Role::Core, context, service }));
    }
    for (part, name) in host.settings.parts.iter().filter(|(part, _)| **part != Part::Core) {
        let (context, database) = (connect(name).await?, databases[part].clone());
        let (role, service) = match part {
            Part::Market => {
                (Role::Market, vme_market::start(context.clone(), database, host.settings.price_source.clone()).await?)
            }
            Part::Aggregator => (Role::Aggregator, vme_aggregator::start(context.clone(), database).await?),
            _ => (Role::Agent, flexoffer_agent::start(context.clone(), database).await?.0),
        };
        services.push(Hosted { role, context, service });
    }
    Ok((services, incoming))
}

/// The names that the server's certificate is good for.
fn hosts(domain: &BareJid, own: String) -> Vec<String> {
    let mut hosts = ["localhost", "127.0.0.1", "::1", domain.as_str()].map(String::from).to_vec();
    if !hosts.contains(&own) {
        hosts.push(own);
    }
    hosts
}
