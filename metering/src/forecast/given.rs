//! Where a grid has a base load of its own. Only its JSON tells an empty `base_kw` from one of zero.

use std::ops::Range;

use flexoffer::{Grid, Slot};
use serde::Deserialize;
use vme_service::Result;

#[derive(Deserialize)]
struct Written {
    locations: Vec<Location>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Location {
    base_kw: Option<Base>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Base {
    Changing {
        before: Option<f64>,
        start: Slot,
        values: Vec<Option<f64>>,
        #[serde(default)]
        slots: Vec<i64>,
    },
    Constant(serde::de::IgnoredAny),
}

/// For each location and each of the slots, whether the grid gives a base load.
pub fn base_loads(grid: &Grid, slots: Range<Slot>) -> Result<Vec<Vec<bool>>> {
    let written: Written = serde_json::from_slice(&serde_json::to_vec(&grid.during(slots.clone()))?)?;
    let count = (slots.end - slots.start).max(0) as usize;
    let given = |location: Location| match location.base_kw {
        Some(Base::Changing { before, start, values, slots: lengths }) => {
            let mut given = vec![before.is_some(); (start - slots.start) as usize];
            for (index, value) in values.iter().enumerate() {
                let length = if index + 1 == values.len() { count } else { *lengths.get(index).unwrap_or(&1) as usize };
                given.resize(count.min(given.len() + length), value.is_some());
            }
            given
        }
        base => vec![base.is_some(); count],
    };
    Ok(written.locations.into_iter().map(given).collect())
}
