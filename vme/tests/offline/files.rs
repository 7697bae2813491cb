//! Charging sessions in, tables and pictures out.

use std::fs;

use serde_json::json;

use crate::{AGGREGATE, DISAGGREGATE, Folder, PLAN, PRICES, amounts, car, generator};

const SESSIONS: &str = "plan --offers sessions.csv --prices prices.csv --out out.jsonl";

#[test]
fn sessions_by_a_local_clock_need_its_zone() {
    let folder = Folder::with(&[], 11.0);
    folder.write(
        "sessions.csv",
        "ID;Arrival;Departure;Energy kWh;Power kW\r\na;05.01.2027 01:50;05.01.2027 02:20;2,5;6\r\n",
    );
    folder.run(SESSIONS).expect(2, &["sessions.csv: line 2: arrival", "--timezone"]);
    assert_eq!(folder.file_count(), 4);
    folder.run(&format!("{SESSIONS} --timezone Europe/Berlin")).expect(0, &[]);
    let answer = &folder.json("out.jsonl")[0];
    assert_eq!(answer["flexOfferSchedule"]["startTime"], "2027-01-05T00:45:00Z");
    assert_eq!((amounts(answer)[0], amounts(answer).iter().sum()), (1.0, 2.5));
}

#[test]
fn a_table_of_schedules_is_in_kwh_drawn_and_keeps_text_as_text() {
    let folder = Folder::with(&[car("=1+1", 1, 2.0), car("a;\"b\"", 3, 26.0), generator()], 11.0);
    folder.run(&PLAN.replace("out.jsonl", "out.CSV")).expect(3, &["offers of offers.jsonl", "line 2: offer a;"]);
    let expected = "id,state,start,end,energy_kwh,power_kw,reason\n\
        '=1+1,assigned,2027-01-05T00:00:00Z,2027-01-05T00:15:00Z,2,8,\n\
        \"a;\"\"b\"\"\",rejected,,,,,\"totalEnergyConstraint needs 26 kWh, but the slices allow 8.25 kWh\"\n\
        generator,assigned,2027-01-05T01:30:00Z,2027-01-05T02:00:00Z,-0.5,-1,\n\
        generator,assigned,2027-01-05T02:00:00Z,2027-01-05T03:00:00Z,-0.5,-0.5,\n";
    assert_eq!(folder.read("out.CSV"), expected);
}

#[test]
fn disaggregate_reads_and_writes_tables_too() {
    let folder = Folder::with(&[car("a", 12, 11.0), generator(), car("b", 12, 5.0)], 11.0);
    folder.run(AGGREGATE).expect(0, &[]);
    folder.plan_macro_offers();
    folder.run(DISAGGREGATE).expect(0, &[]);
    let by_json = folder.read("out.jsonl");
    folder.run("plan --offers macro.jsonl --prices prices.csv --grid grid.csv --out planned.csv").expect(0, &[]);
    folder.run(&DISAGGREGATE.replace("planned.jsonl", "planned.csv")).expect(0, &[]);
    assert_eq!(folder.read("out.jsonl"), by_json);
    folder.run(&DISAGGREGATE.replace("out.jsonl", "out.csv")).expect(0, &[]);
    assert!(
        folder.read("out.csv").contains("\ngenerator,assigned,2027-01-05T02:00:00Z,2027-01-05T03:00:00Z,-0.5,-0.5,\n")
    );
}

/// The heights of the steps in the last curve of that name.
fn heights(svg: &str, name: &str) -> Vec<f64> {
    let path = svg.lines().rfind(|line| line.ends_with(&format!("<title>{name}</title></path>"))).unwrap();
    path.split('V').skip(1).map(|step| step.split('H').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn the_plot_shows_the_load_against_the_limit() {
    let cars = ["a", "b"].map(|id| {
        let mut car = car(id, 12, 11.0);
        car["locationID"] = json!("<A&B>");
        car
    });
    let folder = Folder::with(&cars, 0.0);
    folder.write("grid.csv", "location,import_limit_kw\n<A&B>,11\n");
    folder.run(&format!("{PLAN} --plot plan.svg --timezone Europe/Helsinki")).expect(0, &[]);
    let svg = folder.read("plan.svg");
    for words in [
        "Price, per MWh",
        "Load at &lt;A&amp;B&gt;",
        "5 Jan 2027 02:00 to 5 Jan 2027 05:00, Europe/Helsinki",
        ">02:15<",
    ] {
        assert!(svg.contains(words), "no {words:?} in {svg}");
    }
    // Unmanaged, the cars draw twice the limit and then nothing. Planned, they draw the limit and then nothing.
    let (&[limit], &[twice, nothing]) = (&heights(&svg, "Limit")[..], &heights(&svg, "Unmanaged")[..]) else {
        panic!("{svg}")
    };
    assert!((nothing - limit - (limit - twice)).abs() < 0.2 && twice < limit);
    assert_eq!(heights(&svg, "Planned"), [limit, nothing]);
}

#[test]
fn a_long_plan_is_drawn_by_the_day_and_an_empty_one_says_so() {
    let folder = Folder::with(&[], 11.0);
    folder.run(&format!("{PLAN} --plot plan.svg")).expect(0, &["offers.jsonl holds no offers"]);
    assert!(folder.read("plan.svg").contains("No offer was planned"));

    let month = |month| format!("{month},2027-{month:02}-01T18:00Z,2027-{month:02}-02T06:00Z,20,11\n");
    folder.write(
        "sessions.csv",
        &format!("id,arrival,departure,energy_kwh,power_kw\n{}", (1..=12).map(month).collect::<String>()),
    );
    folder.write("prices.csv", "start,end,price\n2027-01-01T00:00Z,2028-01-01T00:00Z,50\n");
    folder.run(&format!("{SESSIONS} --plot plan.svg")).expect(0, &[]);
    let svg = folder.read("plan.svg");
    assert!(["each day's peak", "The average day", ">Feb<", ">Nov<"].iter().all(|words| svg.contains(words)), "{svg}");
    assert!(svg.len() < 50_000 && !svg.contains("NaN"));
}

#[cfg(unix)]
#[test]
fn no_output_may_lead_to_another_file_of_the_call() {
    let folder = Folder::with(&[car("a", 12, 11.0)], 11.0);
    let path = |name| folder.0.path().join(name);
    std::os::unix::fs::symlink("prices.csv", path("soft.svg")).unwrap();
    std::os::unix::fs::symlink("report.json", path("ahead.svg")).unwrap();
    std::os::unix::fs::symlink("loop.svg", path("loop.svg")).unwrap();
    fs::hard_link(path("grid.csv"), path("hard.svg")).unwrap();
    let wrong = [
        ("soft.svg", "another output, prices.csv"),
        ("hard.svg", "another output, grid.csv"),
        ("ahead.svg", "another output, report.json"),
        ("loop.svg", "loop.svg"),
        ("plan.png", "ends in .svg"),
        ("new/", "a folder"),
    ];
    for (plot, complaint) in wrong {
        folder.run(&format!("{PLAN} --plot {plot}")).expect(2, &[complaint]);
    }
    assert_eq!((folder.read("prices.csv").as_str(), folder.file_count()), (PRICES, 7));
}

#[cfg(target_os = "linux")]
#[test]
fn an_output_that_fails_leaves_none_of_the_others() {
    let folder = Folder::with(&[car("a", 12, 11.0)], 11.0);
    folder.run(&format!("{PLAN} --plot /dev/full")).expect(1, &["cannot write /dev/full"]);
    assert_eq!(folder.file_count(), 3);
}
