//! Starting everything in order: databases, identities, the hub, the core services, the rest.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context as _, Result, anyhow};
use axum::{
    Router,
    http::StatusCode,
    middleware::map_response_with_state,
    routing::{any, get},
    serve::ListenerExt,
};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{net::TcpListener, task::JoinHandle};
use vme_core_services::Core;
use vme_service::{Api, Context, Directory, ErrorForm, Identity, Jobs, Role, Service, explain_errors};
use xep0332::{BareJid, Login};
use xmpp_hub::{Authenticator, Hub, ScramKeys};

use super::{
    clock,
    folder::{Addresses, Folder},
    settings::Settings,
};

/// The services' names, which nobody can be enrolled under.
const SERVICES: [(&str, Role); 8] = [
    ("serviceregistry", Role::Core),
    ("authorization", Role::Core),
    ("orchestrator", Role::Core),
    ("eventhandler", Role::Core),
    ("clock", Role::Core),
    ("market", Role::Market),
    ("aggregator", Role::Aggregator),
    ("agent", Role::Agent),
];

/// A running server. All its parts end together with the runtime, so none sees another go and complains.
pub struct Server {
    pub addresses: Addresses,
    tasks: FuturesUnordered<JoinHandle<()>>,
}

impl Server {
    /// Returns once every service answers.
    pub async fn start(settings: &Settings) -> Result<Self> {
        let folder = Folder::claim(&settings.data)?;
        let domain = settings.domain(folder.earlier_domain()?)?;
        let http = listen(settings.http, "HTTP (--http)").await?;
        let clients = listen(settings.xmpp, "XMPP (--xmpp)").await?;
        let components = listen((Ipv4Addr::LOCALHOST, 0).into(), "XMPP components").await?;
        let addresses = Addresses {
            domain: domain.clone(),
            http: format!("http://{}", http.local_addr()?),
            xmpp: clients.local_addr()?,
        };
        let [core, market, aggregator, agent] =
            ["core", "market", "aggregator", "agent"].map(|name| settings.storage.open(name));
        let (core, market, aggregator, agent) = tokio::try_join!(core, market, aggregator, agent)?;

        let (directory, jobs, authority) =
            (Directory::default(), Jobs::new(settings.simulated_time), folder.authority()?);
        let tls = crate::tls::server(&authority.certify_server(domain.as_str())?)?;
        let decoy = authority.lasting_secret();
        let core = Core::open(core, directory.clone(), jobs.clone(), domain.to_string(), authority).await?;
        core.set_operator(&folder.operator_token()?)?;
        for (name, role) in SERVICES {
            let jid = BareJid::new(&format!("{name}.{domain}"))?;
            directory.add(Identity { name: name.into(), role, location: String::new(), jid }, None);
        }

        let secret = vme_service::new_secret();
        let hub =
            Hub::new(domain.clone(), tls, Arc::new(Accounts { core: core.clone(), secret: secret.clone(), decoy }));
        let mut host = Host {
            hub: components.local_addr()?,
            domain: domain.as_str().into(),
            secret,
            directory,
            jobs,
            router: Router::new(),
            tasks: FuturesUnordered::new(),
            listings: Vec::new(),
        };
        host.tasks.push(tokio::spawn(hub.clone().serve_components(components)));
        host.add("serviceregistry", async |context| Ok(core.registry(&context))).await?;
        host.add("authorization", async |context| Ok(core.authorization(&context))).await?;
        host.add("orchestrator", async |context| Ok(core.orchestrator(&context))).await?;
        host.add("market", async |context| Ok(vme_market::start(context, market))).await?;
        host.add("aggregator", async |context| vme_aggregator::start(context, aggregator).await).await?;
        host.add("agent", async |context| flexoffer_agent::start(context, agent).await).await?;
        futures::future::try_join_all(host.listings.iter().map(|(context, apis)| context.register(apis))).await?;
        if settings.simulated_time.is_some() {
            host.add("clock", async |context| Ok(clock::service(&context))).await?;
        }

        folder.publish(&addresses)?;
        let Host { router, jobs, tasks, .. } = host;
        tasks.push(tokio::spawn(jobs.run()));
        tasks.push(tokio::spawn(hub.serve_clients(clients)));
        tasks.push(tokio::spawn(serve_http(http, router)));
        tokio::spawn(async move {
            let _claimed = folder;
            std::future::pending::<()>().await;
        });
        Ok(Self { addresses, tasks })
    }

    /// Resolves if any part stops, so that the server never limps on half alive.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.tasks.next().await {
            Some(Err(panic)) => panic.into(),
            _ => anyhow!("a part of the server has stopped"),
        }
    }
}

/// Puts services on both transports.
struct Host {
    hub: SocketAddr,
    domain: Arc<str>,
    secret: String,
    directory: Directory,
    jobs: Jobs,
    router: Router,
    tasks: FuturesUnordered<JoinHandle<()>>,
    listings: Vec<(Context, Vec<Api>)>,
}

impl Host {
    async fn add(
        &mut self,
        name: &str,
        start: impl AsyncFnOnce(Context) -> vme_service::Result<Service>,
    ) -> Result<()> {
        let jid = BareJid::new(&format!("{name}.{}", self.domain))?;
        let login = Login::Component { server: self.hub.to_string(), jid, secret: self.secret.clone() };
        let (link, incoming) = xep0332::connect(login).await.with_context(|| format!("{name} cannot reach the hub"))?;
        let (domain, directory, jobs) = (self.domain.clone(), self.directory.clone(), self.jobs.clone());
        let context = Context { name: name.into(), domain, directory, jobs, link };
        let Service { router, apis } = start(context.clone()).await?;
        self.tasks.push(tokio::spawn(incoming.serve(router.clone())));
        self.router = std::mem::take(&mut self.router).nest(&format!("/{name}"), router);
        self.listings.push((context, apis));
        Ok(())
    }
}

struct Accounts {
    core: Arc<Core>,
    /// Made anew at each start, and known only to this process.
    secret: String,
    decoy: String,
}

impl Authenticator for Accounts {
    fn client(&self, jid: &BareJid) -> Option<ScramKeys> {
        self.core.login(jid)
    }

    fn component_secret(&self, _: &BareJid) -> Option<String> {
        Some(self.secret.clone())
    }

    fn decoy_secret(&self) -> Vec<u8> {
        self.decoy.clone().into()
    }
}

async fn listen(address: SocketAddr, purpose: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} for {purpose}"))
}

async fn serve_http(listener: TcpListener, services: Router) {
    let hint =
        "the services are under /aggregator, /market, /agent, /serviceregistry, /authorization and /orchestrator";
    let explain = map_response_with_state(ErrorForm::ProblemDocument, explain_errors);
    let unknown = any(async move || (StatusCode::NOT_FOUND, hint)).layer(explain);
    let router = services.route("/health", get(async || "ok")).fallback(unknown);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!("HTTP has stopped: {error}");
    }
}
