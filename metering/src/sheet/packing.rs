//! A sheet as bytes. Readings that come at a steady pace take about three each.

use serde::{Deserialize, Serialize};
use vme_service::{Problem, Result};

use super::{Channel, Entry, Sheet};

/// Entries that differ only in their values, and start one step after the other.
#[derive(Serialize, Deserialize)]
struct Run {
    step: i64,
    length: i64,
    estimated: bool,
    count: usize,
}

/// Starts and values count from those of the entry before, since postcard writes small numbers in fewer bytes.
#[derive(Default, Serialize, Deserialize)]
struct Track {
    runs: Vec<Run>,
    changes: Vec<i64>,
}

impl Track {
    fn pack(entries: &[Entry]) -> Self {
        let (mut track, mut start, mut value) = (Self::default(), 0, 0);
        track.changes.reserve(entries.len());
        for entry in entries {
            let (step, length, estimated) = (entry.start - start, entry.end - entry.start, entry.estimated);
            match track.runs.last_mut() {
                Some(run) if (run.step, run.length, run.estimated) == (step, length, estimated) => run.count += 1,
                _ => track.runs.push(Run { step, length, estimated, count: 1 }),
            }
            track.changes.push(entry.value - value);
            (start, value) = (entry.start, entry.value);
        }
        track
    }

    fn unpack(self) -> Vec<Entry> {
        // With room for the next reading.
        let (mut entries, mut start, mut value) = (Vec::with_capacity(self.changes.len() + 1), 0, 0);
        let mut changes = self.changes.into_iter();
        for run in self.runs {
            entries.extend(changes.by_ref().take(run.count).map(|change| {
                (start, value) = (start + run.step, value + change);
                Entry { start, end: start + run.length, value, estimated: run.estimated }
            }));
        }
        entries
    }
}

impl Sheet {
    pub fn pack(&self) -> Result<Vec<u8>> {
        let tracks: Vec<_> = self.0.iter().map(|(channel, entries)| (channel, Track::pack(entries))).collect();
        let likely = tracks.iter().map(|(_, track)| 64 + 3 * track.changes.len()).sum();
        postcard::to_extend(&tracks, Vec::with_capacity(likely)).map_err(Problem::internal)
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let broken = |error| Problem::internal(format!("stored readings are broken: {error}"));
        let tracks: Vec<(Channel, Track)> = postcard::from_bytes(bytes).map_err(broken)?;
        Ok(Self(tracks.into_iter().map(|(channel, track)| (channel, track.unpack())).collect()))
    }
}
