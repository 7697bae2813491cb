//! The hub in a process of its own, so that its CPU time and memory can be read like those of the other servers.

use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use tokio::net::TcpListener;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, ServerConfig};
use xmpp_hub::{Authenticator, BareJid, Hub, ScramKeys};

pub const SECRET: &str = "benchmark";
/// Holds the certificate and key, and tells this program to be the hub.
const IDENTITY: &str = "BENCHMARK_HUB";

struct Everybody(ScramKeys);

impl Authenticator for Everybody {
    fn client(&self, _: &BareJid) -> Option<ScramKeys> {
        Some(self.0.clone())
    }

    fn component_secret(&self, _: &BareJid) -> Option<String> {
        Some(SECRET.to_owned())
    }
}

/// If this is the hub's process, serves on the addresses in its arguments until its input ends.
pub async fn serve_if_asked() {
    let Ok(pem) = std::env::var(IDENTITY).map(String::into_bytes) else { return };
    let provider = xep0332::trusting(&pem).unwrap().crypto_provider().clone();
    let tls = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let (certificate, key) =
        (CertificateDer::from_pem_slice(&pem).unwrap(), PrivateKeyDer::from_pem_slice(&pem).unwrap());
    let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
    let hub =
        Hub::new(test_servers::DOMAIN.parse().unwrap(), tls.into(), Arc::new(Everybody(ScramKeys::derive(SECRET))));
    let listen = async |argument| {
        let listener = TcpListener::bind(std::env::args().nth(argument).unwrap()).await.unwrap();
        println!("{}", listener.local_addr().unwrap());
        listener
    };
    tokio::spawn(hub.clone().serve_clients(listen(1).await));
    tokio::spawn(hub.serve_components(listen(2).await));
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    std::process::exit(0);
}

pub struct HubProcess {
    pub clients: SocketAddr,
    pub components: SocketAddr,
    pub tls: Arc<ClientConfig>,
    pub process: Child,
    identity: String,
}

impl HubProcess {
    pub fn start() -> Self {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = CertificateParams::new([test_servers::DOMAIN.to_owned()]).unwrap().self_signed(&key).unwrap();
        let any_port = "127.0.0.1:0".parse().unwrap();
        Self::start_as(certificate.pem() + &key.serialize_pem(), [any_port; 2])
    }

    fn start_as(identity: String, addresses: [SocketAddr; 2]) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(addresses.map(|address| address.to_string())).env(IDENTITY, &identity);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let [clients, components] = [(); 2].map(|()| lines.next().unwrap().unwrap().parse().unwrap());
        Self { clients, components, tls: xep0332::trusting(identity.as_bytes()).unwrap(), process, identity }
    }

    pub fn kill(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }

    pub fn start_again(&mut self) {
        *self = Self::start_as(self.identity.clone(), [self.clients, self.components]);
    }
}

impl Drop for HubProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
