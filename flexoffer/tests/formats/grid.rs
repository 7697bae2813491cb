use flexoffer::{Energy, Grid, Load, Price, ReadError, Schedule};
use serde_json::json;

use crate::{assert_says, at, offer, slot};

const HEADER: &str = "start,location,base_kw,import_limit_kw,export_limit_kw";
const NONE: f64 = f64::INFINITY;

/// `rest` goes on from the usual header, and `@` stands for the date. Every grid must also survive being written.
fn read(rest: &str) -> Result<Grid, ReadError> {
    let grid = Grid::read(format!("{HEADER}{rest}").replace('@', "2027-01-05T").as_bytes())?;
    assert_eq!(Grid::read(&serde_json::to_vec(&grid).unwrap()).as_ref(), Ok(&grid));
    Ok(grid)
}

/// The base load and the import limit at these times.
fn base_and_limit<const N: usize>(grid: &Grid, name: &str, clocks: [&str; N]) -> [(f64, f64); N] {
    let location = &grid.locations()[grid.index_of(name).unwrap()];
    clocks.map(|clock| location.at(slot(clock))).map(|conditions| (conditions.base.0, conditions.import_limit.0))
}

#[test]
fn a_row_lasts_its_step_and_nothing_holds_outside() {
    let grid = read("\n@13:00Z,,2,20,\n@12:00Z,,1,10,\n@16:00Z,,3,0,\n@12:00Z,lone,4,40,\n").unwrap();
    assert_eq!(
        base_and_limit(&grid, "", ["11:45", "12:45", "13:45", "14:00", "16:45", "17:00"]),
        [(0.0, NONE), (1.0, 10.0), (2.0, 20.0), (0.0, NONE), (3.0, 0.0), (0.0, NONE)]
    );
    assert_eq!(base_and_limit(&grid, "lone", ["12:45", "13:00"]), [(4.0, 40.0), (0.0, NONE)]);
}

#[test]
fn the_row_with_no_start_fills_gaps_and_empty_cells() {
    let grid = read(",end,export_fee\n,,1,10,5,,-3\n@12:00Z,,2,,,@12:30Z,\n@12:30Z,,,30,,@18:00Z,\n").unwrap();
    assert_eq!(
        base_and_limit(&grid, "", ["11:45", "12:15", "17:45", "18:00"]),
        [(1.0, 10.0), (2.0, 10.0), (1.0, 30.0), (1.0, 10.0)]
    );
    assert!(grid.locations()[0].over(slot("11:00")..slot("19:00")).all(|now| now.export_fee == Price(-3.0)));
}

fn tree() -> Grid {
    read(",parent\n,home,1,17,,street\n,street,10,100,,\n,other,,,,\n").unwrap()
}

#[test]
fn parents_come_first_and_hold_their_children() {
    let grid = tree();
    let parents: Vec<_> = grid.locations().iter().map(|location| (location.name.as_str(), location.parent)).collect();
    assert_eq!(parents, [("", None), ("street", Some(0)), ("home", Some(1)), ("other", Some(0))]);
    for (location, area) in [("home", "street"), ("home", ""), ("unknown", ""), ("unknown", "unknown")] {
        assert!(grid.is_within(location, area));
    }
    for (location, area) in [("street", "home"), ("home", "other"), ("unknown", "street"), ("", "street")] {
        assert!(!grid.is_within(location, area));
    }
}

#[test]
fn load_counts_at_its_location_and_all_above() {
    let (mut load, mut elsewhere) = (Load::default(), Load::default());
    let schedule = |start| Schedule { start: at(start), energy: vec![Energy(1.0), Energy(0.5), Energy(0.0)] };
    load.add(&offer(json!({"locationID": "home"})), &schedule("12:00"));
    load.add(&offer(json!({"locationID": "home"})), &schedule("13:00"));
    elsewhere.add(&offer(json!({"locationID": "unknown"})), &schedule("12:00"));
    load.merge(&elsewhere);
    assert_eq!(serde_json::from_value::<Load>(json!(load)).unwrap(), load);

    let grid = tree().with_load(&load);
    let base = |grid, name| base_and_limit(grid, name, ["12:00", "12:15", "12:45", "13:00"]).map(|(base, _)| base);
    assert_eq!(base(&grid, "home"), [5.0, 3.0, 1.0, 5.0]);
    assert_eq!(base(&grid, "street"), [14.0, 12.0, 10.0, 14.0]);
    assert_eq!(base(&grid, ""), [8.0, 4.0, 0.0, 4.0]);
    assert_eq!(base(&grid, "other"), [0.0; 4]);
    assert_eq!(base(&grid.during(slot("12:15")..slot("13:00")), "home"), [3.0, 3.0, 1.0, 1.0]);
}

#[test]
fn a_bad_grid_file_names_the_cause() {
    for (rest, part) in [
        (",parent\n,a,,,,b\n,b,,,,c\n,c,,,,b\n", "in a cycle"),
        (",parent\n,a,,,,a\n", "line 2: location \"a\": its parent \"a\" leads back to it"),
        (",parent\n,a,,,,\n,b,,,,c\n", "line 3: location \"b\": its parent \"c\" has no row"),
        (",parent\n,a,,,,b\n,a,,,,c\n", "line 3: parent is \"c\", but \"b\""),
        (",parent\n,a,,,,\n,,,,,a\n", "the whole grid has no parent"),
        ("\n@12:00Z,a,,1,\n@13:00Z,a,,1,\n@12:00Z,a,,2,\n", "line 4: this conflicts with line 2"),
        ("\n,a,,1,\n,a,,2,\n", "line 3: this conflicts with line 2"),
        (",end\n@12:00Z,a,,1,,@14:00Z\n@13:00Z,a,,2,,\n", "line 3: this conflicts with line 2"),
        ("\n@00:00Z,,,1,\n@06:00Z,,,2,\n@22:00Z,,,1,\n", "line 4: start 2027-01-05T22:00:00Z is off the step"),
        ("\n@12:05Z,,,1,\n", "not on a quarter-hour"),
        ("\n,,,1,-5\n", "line 2: export_limit_kw: -5 is not from 0"),
        ("\n,,,11 kW,\n", "line 2: import_limit_kw: \"11 kW\" is not a number"),
        (",import_fees\n", "no column import_fee, but an unknown one, \"import_fees\""),
    ] {
        assert_says(read(rest).unwrap_err(), part);
    }
    let mistyped = Grid::read(HEADER.replace("import_limit", "imprt_lmit").as_bytes());
    assert_says(mistyped.unwrap_err(), "no column import_limit_kw, but an unknown one, \"imprt_lmit_kw\"");
}

#[test]
fn columns_may_be_left_out_or_added() {
    let expected = read("\n,a,,11.5,\n");
    assert_eq!(Grid::read(b"Location;Import limit kW\na;11,5\n"), expected);
    assert_eq!(read(",limit note\n,a,,11.5,,old fuse\n"), expected);
}
