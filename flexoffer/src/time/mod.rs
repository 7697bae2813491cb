//! Times as files hold them: in many spellings, and often by a local clock.

mod spelling;
mod zone;

pub(crate) use self::{
    spelling::{DateOrder, Written},
    zone::{Repeats, local_end, local_start, needs_zone, offset_at},
};
use crate::{Time, text::quoted};

/// Reads RFC 3339, or another spelling that leaves no doubt of the date and the zone.
pub fn parse_time(text: &str) -> Result<Time, String> {
    match Written::parse(text, || None)? {
        Written::Exact(time) => Ok(time),
        Written::Local(_) => Err(lacks_zone(text)),
    }
}

pub(crate) fn lacks_zone(text: &str) -> String {
    format!("{} has no time zone; add Z or an offset such as +01:00", quoted(text.trim()))
}
