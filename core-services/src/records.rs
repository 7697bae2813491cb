//! Arrowhead's records. They are stored as they are sent on the wire.

use std::{collections::BTreeMap, ops::Deref};

use flexoffer::Time;
use serde::{Deserialize, Serialize};
use vme_service::{Problem, Result};

pub type Metadata = BTreeMap<String, String>;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored<T> {
    pub id: i64,
    #[serde(flatten)]
    pub record: T,
    pub created_at: Time,
    pub updated_at: Time,
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.record
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct System {
    pub system_name: String,
    pub address: String,
    pub port: u16,
    pub authentication_info: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

impl System {
    pub fn new(system_name: String, address: String, port: u16) -> Self {
        Self { system_name, address, port, authentication_info: None, metadata: None }
    }

    pub fn normalised(self) -> Result<Self> {
        Ok(Self {
            system_name: name("systemName", &self.system_name)?,
            address: self.address.trim().to_lowercase(),
            // Arrowhead's Python client fails where this is left out.
            authentication_info: Some(self.authentication_info.unwrap_or_default()),
            ..self
        })
    }

    pub fn is(&self, other: &Self) -> bool {
        (&self.system_name, &self.address, self.port) == (&other.system_name, &other.address, other.port)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub service_definition: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    pub interface_name: String,
}

impl Interface {
    pub fn parse(text: &str) -> Result<Self> {
        let interface_name = text.trim().to_uppercase();
        let word = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match interface_name.split('-').collect::<Vec<_>>()[..] {
            [protocol, "SECURE" | "INSECURE", format] if word(protocol) && word(format) => Ok(Self { interface_name }),
            _ => Err(Problem::invalid(format!("the interface {text:?} is not of the form HTTP-SECURE-JSON"))),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Security {
    #[default]
    NotSecure,
    Certificate,
    Token,
}

/// One service of one provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub service_definition: Stored<Definition>,
    pub provider: Stored<System>,
    pub service_uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_of_validity: Option<Time>,
    pub secure: Security,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    pub version: i32,
    pub interfaces: Vec<Stored<Interface>>,
}

/// Lets a consumer use one service of one provider.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub consumer_system: Stored<System>,
    pub provider_system: Stored<System>,
    pub service_definition: Stored<Definition>,
    pub interfaces: Vec<Stored<Interface>>,
}

/// A management route's list.
#[derive(Serialize)]
pub struct List<T> {
    data: Vec<T>,
    count: usize,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let data = Vec::from_iter(items);
        Self { count: data.len(), data }
    }
}

/// A system's or a service's name, in lower case.
pub fn name(field: &str, text: &str) -> Result<String> {
    let name = text.trim().to_ascii_lowercase();
    let valid = name.len() <= 63
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    let rule = "at most 63 letters, digits, hyphens or underscores, with a letter first and no hyphen last";
    valid.then_some(name).ok_or_else(|| Problem::invalid(format!("{field} {text:?} must be {rule}")))
}
