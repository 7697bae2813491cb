//! How fast offers are read, in each dialect and container. Add words to choose rows: `-- goflex array`.

use std::{
    env,
    io::{Seek, Write},
    time::{Duration, Instant},
};

use flexoffer::{Parsed, Slot, read_offers};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

const FILE_BYTES: usize = 100_000_000;
const DIFFERENT_OFFERS: usize = 1000;
const RUNS: usize = 3;

type Dialect = fn(usize, &[(f64, f64)]) -> Value;
const DIALECTS: [(&str, Dialect); 5] =
    [("plain", plain), ("rows", rows), ("strings", strings), ("goflex", goflex), ("arrowhead", arrowhead)];

/// Its name, whether it is indented, and what stands before, between and after the offers.
const CONTAINERS: [(&str, bool, [&str; 3]); 4] = [
    ("lines", false, ["", "\n", "\n"]),
    ("array", false, ["[", ",", "]"]),
    ("wrapped", false, ["{\"flexOffer\":[", ",", "]}"]),
    ("indented", true, ["{\n\"flexOffer\": [\n", ",\n", "\n]\n}\n"]),
];

fn main() {
    let words: Vec<_> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Dialect | Container | Offers | MB/s | MB per second of CPU |\n|---|---|---|---|---|");
    for (dialect, write) in DIALECTS {
        let offers: Vec<_> = (0..DIFFERENT_OFFERS).map(|id| write(id, &bounds(id))).collect();
        for (container, is_indented, [before, between, after]) in CONTAINERS {
            if words.iter().all(|word| word == dialect || word == container) {
                let texts: Vec<_> = (offers.iter())
                    .map(|offer| if is_indented { format!("{offer:#}") } else { offer.to_string() })
                    .collect();
                let round = texts.join(between);
                let rounds = FILE_BYTES.div_ceil(round.len());
                let text = [before, &vec![round; rounds].join(between), after].concat();
                let (count, megabytes) = (rounds * DIFFERENT_OFFERS, text.len() as f64 / 1e6);
                let [wall, cpu] = measure(&text, count).map(|seconds| megabytes / seconds);
                println!("| {dialect} | {container} | {count} | {wall:.0} | {cpu:.0} |");
            }
        }
    }
}

/// The least seconds on the clock and of CPU, from the file to validated offers.
fn measure(text: &str, count: usize) -> [f64; 2] {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    let run = |_| {
        file.rewind().unwrap();
        let (clock, cpu) = (Instant::now(), cpu_time());
        let offers = read_offers(&file).unwrap();
        let seconds = [clock.elapsed(), cpu_time() - cpu].map(|time| time.as_secs_f64());
        assert_eq!(offers.iter().find(|parsed| !matches!(parsed, Parsed::Offer(_))), None);
        assert_eq!(offers.len(), count);
        seconds
    };
    (0..RUNS).map(run).fold([f64::INFINITY; 2], |[a, b], [wall, cpu]| [a.min(wall), b.min(cpu)])
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

/// Every other offer is an appliance of 4 to 10 slices, and the rest are cars of 24 to 60.
fn bounds(id: usize) -> Vec<(f64, f64)> {
    let amount = |k: usize| (50 + (id * 31 + k * 173) % 500) as f64 / 1000.0;
    match id % 2 {
        0 => (0..4 + id % 7).map(|k| (amount(k), amount(k))).collect(),
        _ => vec![(0.0, [0.925, 1.85, 2.75][id % 3]); 24 + id % 37],
    }
}

fn start(id: usize) -> Slot {
    Slot(2_000_000 + id as i64 % 96)
}

fn with_times(id: usize, layout: &str, mut offer: Value) -> Value {
    let times = [("creationTime", -8), ("assignmentBeforeTime", -1), ("startAfterTime", 0), ("startBeforeTime", 8)];
    for (field, slots) in times {
        offer[field] = json!((start(id) + slots).start().format(layout).to_string());
    }
    offer
}

fn each(bounds: &[(f64, f64)], slice: impl Fn(f64, f64) -> Value) -> Value {
    bounds.iter().map(|&(lower, upper)| slice(lower, upper)).collect()
}

fn with_profile(id: usize, profile: Value) -> Value {
    let offer = json!({
        "id": id.to_string(), "state": "offered", "offeredById": format!("home-{id}"), "locationID": "feeder-1",
        "numSecondsPerInterval": 900, "flexOfferProfileConstraints": profile,
    });
    with_times(id, "%FT%TZ", offer)
}

fn plain(id: usize, bounds: &[(f64, f64)]) -> Value {
    with_profile(id, each(bounds, |lower, upper| json!({"energyConstraintList": [{"lower": lower, "upper": upper}]})))
}

fn rows(id: usize, bounds: &[(f64, f64)]) -> Value {
    let rows = |lower: f64, upper| json!([[0, 1, upper], [0, -1, -lower], [1, 1, 12.375], [-1, -1, 1.625]]);
    with_profile(id, each(bounds, |lower, upper| json!({"DependencyEnergyConstraintList": rows(lower, upper)})))
}

/// The specification's first form: production is positive, and numbers are strings.
fn strings(id: usize, bounds: &[(f64, f64)]) -> Value {
    let slice = |lower: f64, upper: f64| {
        let bounds = json!([{"lowerBound": (-upper).to_string(), "upperBound": (-lower).to_string()}]);
        json!({"minDuration": "1", "maxDuration": "1", "energyConstraintList": bounds})
    };
    with_profile(id, each(bounds, slice))
}

fn goflex(id: usize, bounds: &[(f64, f64)]) -> Value {
    const LAYOUT: &str = "%FT%T%.3f%z";
    let (tariff, begin) = (json!({"minTariff": 0.03, "maxTariff": 0.15}), start(id).start().format(LAYOUT).to_string());
    let slice = |lower, upper| {
        let bounds = json!([{"lower": lower, "upper": upper}]);
        json!({"energyConstraintList": bounds, "tariffConstraint": tariff, "minDuration": 1, "maxDuration": 1})
    };
    let tariffs = each(bounds, |_, _| json!({"duration": 1, "tariffConstraint": tariff}));
    let default = each(bounds, |_, upper| json!({"duration": 1, "energyAmount": upper, "tariff": 1.0}));
    let offer = json!({
        "id": format!("00000000-0000-0001-0000-{id:012}"), "state": "Initial", "offeredById": format!("device-{id}"),
        "locationId": {"userLocation": {"longitude": 8.5, "latitude": 47.4}}, "assignment": "obligatory",
        "startAfterInterval": start(id).0, "startBeforeInterval": start(id).0 + 8,
        "flexOfferProfileConstraints": each(bounds, slice),
        "flexOfferTariffConstraint": {"tariffSlices": tariffs, "startTime": begin},
        "defaultSchedule": {"scheduleId": 0, "updateId": 0, "scheduleSlices": default, "startTime": begin},
    });
    with_times(id, LAYOUT, offer)
}

fn arrowhead(id: usize, bounds: &[(f64, f64)]) -> Value {
    let slice = |lower, upper| {
        let pair = json!({"lower": lower, "upper": upper});
        json!({"durationSeconds": 900, "costPerEnergyUnitLimit": 1.0, "energyConstraint": pair, "tariffConstraint": pair})
    };
    let offer = json!({
        "id": id, "state": "Initial", "offeredById": "", "assignmentBeforeDurationSeconds": 0,
        "durationSeconds": 900 * bounds.len(), "numSecondsPerInterval": 900, "slices": each(bounds, slice),
        "flexOfferSchedule": null, "defaultSchedule": null,
    });
    with_times(id, "%FT%T%:z", offer)
}
