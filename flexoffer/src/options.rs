//! What a file may leave open, for its user to say.

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, PartialEq, Deserialize)]
pub struct ReadOptions {
    /// Which prices to read from a file that has several areas.
    pub area: Option<String>,
    /// The zone of times that name none, where the layout implies none either.
    pub timezone: Option<Tz>,
}

/// An option that must be set before a file can be read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Choice {
    pub needs: Needs,
    /// All the file's areas, or a few usual zones.
    pub choices: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Needs {
    Area,
    Timezone,
}
