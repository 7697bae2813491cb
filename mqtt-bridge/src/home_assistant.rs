//! How a home's devices appear in Home Assistant, by its MQTT discovery.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rumqttc::{LastWill, Publish, QoS};
use serde_json::json;

use crate::{Settings, agent::Der};

/// Each sensor's key in the state, its name, and its device class.
const SENSORS: [(&str, &str, Option<&str>); 3] = [
    ("nextStart", "Next start", Some("timestamp")),
    ("deadline", "Deadline", Some("timestamp")),
    ("state", "Offer", None),
];
/// Each button's action at the agent, and its name.
const BUTTONS: [(&str, &str); 2] = [("start", "Start now"), ("cancel", "Cancel")];

/// What a message means.
pub enum News {
    Restarted,
    Pressed {
        device: String,
        action: &'static str,
    },
    /// The broker retains something on one of our topics, perhaps for a device that is gone.
    Retained,
}

pub struct HomeAssistant {
    home: String,
    prefix: Option<String>,
}

impl HomeAssistant {
    pub fn new(home_name: &str, settings: &Settings) -> Self {
        Self { home: slug(home_name), prefix: settings.discovery_prefix.clone().map(|prefix| prefix.0) }
    }

    /// Of the main connection, or of the one that holds a device's last will.
    pub fn client_id(&self, device: Option<&str>) -> String {
        format!("vme-{}{}", self.home, device.map(|id| format!(".{}", slug(id))).unwrap_or_default())
    }

    fn availability(&self) -> String {
        format!("vme/{}/status", self.home)
    }

    pub fn last_will(&self) -> Option<LastWill> {
        self.prefix.as_ref().map(|_| LastWill::new(self.availability(), "offline", QoS::AtLeastOnce, true))
    }

    pub fn subscriptions(&self) -> Vec<String> {
        let Some(prefix) = &self.prefix else { return Vec::new() };
        vec![
            format!("{prefix}/status"),
            format!("{prefix}/+/vme-{}/+/config", self.home),
            format!("vme/{}/+/+", self.home),
        ]
    }

    pub fn hear(&self, message: &Publish) -> Option<News> {
        let (prefix, Publish { topic, payload, retain, .. }) = (self.prefix.as_ref()?, message);
        if let Some(below) = topic.strip_prefix(&format!("vme/{}/", self.home)) {
            let (device, leaf) = below.split_once('/')?;
            if *retain {
                // A press that the broker has kept was made at some other time.
                return (leaf == "state").then_some(News::Retained);
            }
            let (action, _) = BUTTONS.into_iter().find(|(action, _)| *action == leaf && payload == "PRESS")?;
            let device = percent_decode_str(&device.replace('_', "%")).decode_utf8().ok()?.into();
            return Some(News::Pressed { device, action });
        }
        match topic.strip_prefix(prefix)?.split('/').collect::<Vec<_>>()[..] {
            ["", "status"] if payload == "online" && !retain => Some(News::Restarted),
            ["", _, node, _, "config"] if *retain && node == format!("vme-{}", self.home) => Some(News::Retained),
            _ => None,
        }
    }

    /// All that the broker should retain, by topic.
    pub fn retained(&self, ders: &[Der]) -> BTreeMap<String, String> {
        let Some(prefix) = &self.prefix else { return BTreeMap::new() };
        let mut all = BTreeMap::from([(self.availability(), "online".into())]);
        for der in ders {
            let (home, id) = (&self.home, slug(&der.id));
            let (base, state) = (format!("vme/{home}/{id}"), format!("vme/{home}/{id}/state"));
            let sensors = SENSORS.map(|(key, name, class)| {
                let template = format!("{{{{ value_json.{key} }}}}");
                (
                    "sensor",
                    key,
                    json!({"name": name, "state_topic": state, "value_template": template, "device_class": class}),
                )
            });
            let buttons = BUTTONS.map(|(action, name)| {
                ("button", action, json!({"name": name, "command_topic": format!("{base}/{action}")}))
            });
            for (component, key, mut config) in sensors.into_iter().chain(buttons) {
                config["unique_id"] = format!("{base}/{key}").into();
                config["availability_topic"] = self.availability().into();
                config["device"] =
                    json!({"identifiers": [base], "name": der.name.as_ref().unwrap_or(&der.id), "model": der.kind});
                config["origin"] = json!({"name": "vme"});
                all.insert(format!("{prefix}/{component}/vme-{home}/{id}-{key}/config"), config.to_string());
            }
            all.insert(state, json!(der.offer.clone().unwrap_or_default()).to_string());
        }
        all
    }
}

/// Discovery allows only letters, digits, `-` and `_`. All else, and `_`, becomes `_` and hex, so no two ids meet.
fn slug(id: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    utf8_percent_encode(id, ESCAPED).to_string().replace('%', "_")
}
