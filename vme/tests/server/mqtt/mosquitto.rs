//! A real broker on loopback, and a client that plays the devices and Home Assistant.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::Command,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, Publish, QoS};
use tempfile::TempDir;
use tokio::{net::TcpStream, task::JoinHandle};

use crate::harness::{Process, eventually, stdout_of};

pub const PASSWORD: &str = "the broker's secret";

/// Anybody may use `port`. `secure_port` has TLS, by `ca.pem` in the folder, and asks for the user `vme`.
pub struct Mosquitto {
    process: Option<Process>,
    pub folder: TempDir,
    pub port: u16,
    pub secure_port: u16,
}

impl Mosquitto {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let [port, secure_port] = [(); 2].map(|()| test_servers::free_port()).map(|it| it.local_addr().unwrap().port());
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let settings = format!(
            "user root\nper_listener_settings true\n\
             listener {port} 127.0.0.1\nallow_anonymous true\n\
             listener {secure_port} 127.0.0.1\npassword_file passwords\ncertfile ca.pem\nkeyfile key.pem\n"
        );
        for (name, text) in
            [("settings", settings), ("ca.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())]
        {
            fs::write(folder.path().join(name), text).unwrap();
        }
        stdout_of(
            Command::new("mosquitto_passwd").args(["-b", "-c", "passwords", "vme", PASSWORD]).current_dir(&folder),
        );
        let mut broker = Self { process: None, folder, port, secure_port };
        broker.start_again().await;
        broker
    }

    /// It loses all that it retained.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub async fn start_again(&mut self) {
        let mut command = Command::new("mosquitto");
        command.args(["-c", "settings"]).current_dir(&self.folder);
        self.process =
            Some(Process(command.stderr(File::create(self.folder.path().join("log")).unwrap()).spawn().unwrap()));
        eventually("Mosquitto listens", async || TcpStream::connect(("127.0.0.1", self.secure_port)).await.is_ok())
            .await;
    }

    /// A new client, which has been given all that the broker retains.
    pub async fn peer(&self) -> Peer {
        let name = format!("test-{}", rand::random::<u32>());
        let mut options = MqttOptions::new(&name, "127.0.0.1", self.port);
        options.set_max_packet_size(4 << 20, 4 << 20);
        let (client, mut events) = AsyncClient::new(options, 100);
        let heard = Arc::<Mutex<Vec<Publish>>>::default();
        let inbox = heard.clone();
        let listening = tokio::spawn(async move {
            while let Ok(event) = events.poll().await {
                if let Event::Incoming(Packet::Publish(message)) = event {
                    inbox.lock().push(message);
                }
            }
        });
        client.subscribe("#", QoS::AtMostOnce).await.unwrap();
        let peer = Peer { client, heard, listening };
        peer.publish(&name, "here").await;
        peer.next(&name).await;
        peer
    }

    pub async fn retained(&self) -> BTreeMap<String, String> {
        let heard = self.peer().await.heard.lock().clone();
        heard.iter().filter(|message| message.retain).map(|message| (message.topic.clone(), text(message))).collect()
    }
}

pub struct Peer {
    client: AsyncClient,
    heard: Arc<Mutex<Vec<Publish>>>,
    listening: JoinHandle<()>,
}

impl Peer {
    pub async fn publish(&self, topic: &str, payload: impl ToString) {
        self.client.publish(topic, QoS::AtMostOnce, false, payload.to_string()).await.unwrap();
    }

    /// Returns once the broker has it.
    pub async fn retain(&self, topic: &str, payload: &str) {
        self.client.publish(topic, QoS::AtMostOnce, true, payload).await.unwrap();
        self.until(topic, payload).await;
    }

    /// Takes the oldest message on a topic, and waits for one if need be.
    pub async fn next(&self, topic: &str) -> String {
        let mut found = None;
        eventually(&format!("a message comes on {topic}"), async || {
            let mut heard = self.heard.lock();
            found = heard.iter().position(|message| message.topic == topic).map(|index| text(&heard.remove(index)));
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Takes messages on a topic up to the first that holds `words`.
    pub async fn until(&self, topic: &str, words: &str) -> String {
        let search = async {
            loop {
                let payload = self.next(topic).await;
                if payload.contains(words) {
                    return payload;
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), search).await.unwrap_or_else(|_| panic!("no {words} on {topic}"))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

fn text(message: &Publish) -> String {
    String::from_utf8(message.payload.to_vec()).unwrap()
}
