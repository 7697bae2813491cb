//! A device's JSON, in which its kind's fields stand beside `kind`.
//!
//! serde can derive that form, but its errors then name no field, and it lets misspelt fields pass.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Device;

/// What `GET` adds to a device, so that its answer can be changed and sent back.
const READ_ONLY: [&str; 2] = ["owner", "setpoint"];

#[derive(Serialize, Deserialize)]
pub struct Written {
    #[serde(default)]
    id: String,
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    controller: Option<String>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl TryFrom<Written> for Device {
    type Error = serde_path_to_error::Error<serde_json::Error>;

    fn try_from(Written { id, kind, controller, mut fields }: Written) -> Result<Self, Self::Error> {
        fields.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
        Ok(Self { id, controller, kind: serde_path_to_error::deserialize(json!({kind: fields}))? })
    }
}

impl From<Device> for Written {
    fn from(Device { id, controller, kind }: Device) -> Self {
        let tagged: Map<String, Value> = serde_json::from_value(json!(kind)).unwrap_or_default();
        let (kind, fields) = tagged.into_iter().next().unwrap_or_default();
        Self { id, kind, controller, fields: serde_json::from_value(fields).unwrap_or_default() }
    }
}
