//! How long the rows of a time series last, when they give only their starts.

use chrono::TimeDelta;

use crate::{Slot, Time, error::stamp};

/// The length of each row, given their starts in order and each once.
///
/// A row lasts one step, the shortest distance between two rows, so a longer distance is a gap. But three equal
/// distances in a row, of up to an hour, are a coarser step: series change between hours and quarter-hours. A lone
/// row lasts a slot. An error gives the index of the row that is out of step.
pub fn row_lengths(starts: &[Time]) -> Result<Vec<TimeDelta>, (usize, String)> {
    let distances: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let step = distances.iter().copied().min().unwrap_or(Slot::LENGTH);
    let in_step = |distance: &TimeDelta| distance.num_seconds().checked_rem(step.num_seconds()) == Some(0);
    if let Some(index) = distances.iter().position(|distance| !in_step(distance)) {
        let (start, minutes) = (stamp(starts[index + 1]), step.as_seconds_f64() / 60.0);
        let problem =
            format!("start {start} is off the step of {minutes} minutes; for irregular rows, add the column end");
        return Err((index + 1, problem));
    }
    let mut lengths = Vec::with_capacity(starts.len());
    for run in distances.chunk_by(|a, b| a == b) {
        let coarser = run.len() >= 3 && run[0] <= TimeDelta::hours(1);
        lengths.extend(run.iter().map(|&distance| if coarser { distance } else { step }));
    }
    lengths.resize(starts.len(), lengths.last().copied().unwrap_or(step));
    Ok(lengths)
}
