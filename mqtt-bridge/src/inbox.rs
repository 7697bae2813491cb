//! What has come from the broker and is not dealt with yet. A new value replaces the old, so a flood takes no memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use rumqttc::Publish;
use tokio::sync::Notify;

use crate::{
    Settings,
    home_assistant::{HomeAssistant, News},
    status::{Field, Measured, Quantity},
};

const MOST_PRESSES: usize = 100;
const MOST_RETAINED: usize = 10_000;

#[derive(Default)]
pub struct Mail<'a> {
    pub statuses: BTreeMap<&'a str, BTreeMap<Quantity, Measured>>,
    /// Devices that may have missed or lost their command.
    pub returned: BTreeSet<&'a str>,
    pub presses: Vec<(String, &'static str)>,
    pub home_assistant_restarted: bool,
    pub retained: BTreeSet<String>,
}

pub struct Inbox<'a> {
    home_assistant: &'a HomeAssistant,
    /// By topic, with their devices.
    fields: HashMap<&'a str, Vec<(&'a str, &'a Field)>>,
    mail: Mutex<Mail<'a>>,
    /// Each field's last value, or None if it has been warned about.
    last: Mutex<BTreeMap<(&'a str, Quantity), Option<Measured>>>,
    pub arrived: Notify,
}

impl<'a> Inbox<'a> {
    pub fn new(settings: &'a Settings, home_assistant: &'a HomeAssistant) -> Self {
        let mut fields = HashMap::<_, Vec<_>>::new();
        for (id, device) in &settings.devices {
            for field in &device.fields {
                fields.entry(field.topic.as_str()).or_default().push((id.as_str(), field));
            }
        }
        Self { home_assistant, fields, mail: Mutex::default(), last: Mutex::default(), arrived: Notify::new() }
    }

    pub fn subscriptions(&self) -> Vec<String> {
        self.fields.keys().map(|topic| topic.to_string()).chain(self.home_assistant.subscriptions()).collect()
    }

    pub fn take(&self) -> Mail<'a> {
        std::mem::take(&mut self.mail.lock())
    }

    pub fn repeat_command(&self, device: &'a str) {
        self.mail.lock().returned.insert(device);
        self.arrived.notify_one();
    }

    pub fn receive(&self, message: &Publish) {
        // That only clears a retained message.
        if message.payload.is_empty() {
            return;
        }
        let mut mail = self.mail.lock();
        match self.home_assistant.hear(message) {
            Some(News::Restarted) => mail.home_assistant_restarted = true,
            Some(News::Pressed { device, action }) if mail.presses.len() < MOST_PRESSES => {
                mail.presses.push((device, action));
            }
            Some(News::Retained) if mail.retained.len() < MOST_RETAINED => {
                mail.retained.insert(message.topic.clone());
            }
            _ => {}
        }
        for &(device, field) in self.fields.get(message.topic.as_str()).into_iter().flatten() {
            if !(message.retain && field.quantity.must_be_fresh()) {
                self.note(&mut mail, device, field, message);
            }
        }
        self.arrived.notify_one();
    }

    fn note(&self, mail: &mut Mail<'a>, device: &'a str, field: &Field, message: &Publish) {
        let (quantity, mut last) = (field.quantity, self.last.lock());
        let value = match field.read(&message.payload) {
            Ok(value) => value,
            // Once a field has been read, its settings are right, and its topic merely carries other things too.
            Err(error) if last.contains_key(&(device, quantity)) => {
                return tracing::debug!(device, ?quantity, %error, "a payload was passed over");
            }
            Err(error) => {
                last.insert((device, quantity), None);
                return tracing::warn!(device, ?quantity, topic = field.topic, %error, "cannot read a payload");
            }
        };
        let has_changed = last.insert((device, quantity), Some(value)) != Some(Some(value));
        // A device that restarts quickly says that it is online without ever having been offline. Where that is part
        // of every report, though, it is no news.
        let is_news = has_changed || (quantity == Quantity::Online && self.fields[field.topic.as_str()].len() == 1);
        if value == Measured::Flag(true) && is_news && !message.retain {
            mail.returned.insert(device);
        }
        mail.statuses.entry(device).or_default().insert(quantity, value);
    }
}
