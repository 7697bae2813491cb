use super::*;

const SHOWN: &[&str] = &["energy", "quality"];

async fn slots(caller: &Caller, query: &str, keys: &[&str]) -> Vec<String> {
    fields(&caller.get(&format!("/market/readings?{query}")).await["slots"], keys)
}

#[tokio::test(flavor = "multi_thread")]
async fn readings_in_three_formats_add_up_by_home_and_location() {
    let server = Server::start("12:00");
    let [anna, _, cy] = neighbourhood(&server).await;
    let (by_xmpp, _) = server.xmpp_as("anna", "washer").await;
    send(&by_xmpp, quarters("washer", at("08:00"), &[0.5, 0.25, 0.125])).await;
    anna.post("/market/readings?device=main", "time;counter\n2030-03-05T08:30Z;103,5\n2030-03-05T08:00Z;100,0").await;
    let of_bo = "<MeterReadings><MeterReading><IntervalBlocks>
        <IntervalReadings><timeStamp>2030-03-05T08:15:00Z</timeStamp><value>2000</value></IntervalReadings>
        <ReadingType ref='0.0.2.4.19.1.12.0.0.0.0.0.0.0.0.0.72.0'/></IntervalBlocks>
        <UsagePoint><mRID>bo</mRID></UsagePoint></MeterReading></MeterReadings>";
    server.operator().post("/market/readings", of_bo).await;
    send(&cy, quarters("@pump", at("08:00"), &[10.0])).await;

    let hour = period(at("08:00"), 4);
    assert_eq!(
        slots(&anna, &hour, &["energy", "quality", "base"]).await,
        ["1.75 complete 1.25", "1.75 complete 1.5", "0.125 partial null", "null missing null"]
    );
    assert_eq!(slots(&anna, &format!("{hour}&device=washer"), SHOWN).await[2], "0.125 complete");
    let grid = server.enroll("dso", "grid", "");
    let load = async |location: &str| {
        let load = grid.get(&format!("/market/load/metered?location={location}&{hour}")).await;
        fields(&load["slots"], &["energy", "quality", "homes"])
    };
    assert_eq!(load("feeder").await, ["-0.25 complete 2", "1.75 partial 1", "0.125 partial 1", "null missing 0"]);
    assert_eq!((&*load("street").await[1], &*load("").await[0]), ("1.75 complete 1", "9.75 complete 3"));
    grid.assert_refused("GET", "/market/load/metered?location=nowhere", "", 404, "no location").await;

    let table = cy.get(&format!("/market/readings?device=@pump&format=csv&{}", period(at("08:00"), 2))).await;
    let rows = [
        "owner,device,start,end,energy,quality,scheduled,base",
        "cy,'@pump,2030-03-05T08:00:00Z,2030-03-05T08:15:00Z,10.0,complete,,",
        "cy,'@pump,2030-03-05T08:15:00Z,2030-03-05T08:30:00Z,,missing,,",
    ];
    assert_eq!(Vec::from_iter(table.as_str().unwrap().lines()), rows);
    let table = grid.get(&format!("/market/load/metered?location=%3Dhill&format=csv&{hour}")).await;
    assert!(
        table.as_str().unwrap().contains("homes\n'=hill,2030-03-05T08:00:00Z,2030-03-05T08:15:00Z,10.0,complete,1\n")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_reading_fails_no_batch_and_a_home_keeps_to_its_own() {
    let server = Server::start("12:00");
    let [anna, bo, _] = neighbourhood(&server).await;
    let of = |owner: &str, start| {
        let mut reading = quarters("pump", start, &[1.0]).remove(0);
        reading["owner"] = owner.into();
        reading
    };
    let batch = json!([
        of("anna", at("08:00")),
        of("bo", at("08:00")),
        of("nobody", at("08:00")),
        of("anna", at("14:00")),
        of("anna", days_ago(401, "08:00")),
        {"device": "pump"},
    ]);
    let receipt = anna.post("/market/readings", &batch).await;
    assert_eq!((&receipt["accepted"], &receipt["rejected"]), (&json!(1), &json!(5)));
    let reasons = [
        "2 anna may send only its own readings",
        "3 anna may send only its own readings",
        "4 2030-03-05T14:15:00+00:00 is in the future",
        "5 readings are kept only from 2029-01-29T00:00:00Z",
        "6 it has neither energy nor a counter",
    ];
    assert_eq!(fields(&receipt["reasons"], &["at", "reason"]), reasons);
    assert_eq!(bo.get("/market/readings/latest").await, json!({"readings": []}));
    assert_eq!(slots(&bo, &period(at("08:00"), 1), SHOWN).await, ["null missing"]);
    for (method, path) in [("POST", "readings"), ("GET", "readings"), ("GET", "readings/latest"), ("GET", "alerts")] {
        bo.assert_refused(method, &format!("/market/{path}?owner=anna"), "[]", 404, "no owner").await;
    }

    let receipt = server.operator().post("/market/readings", &batch).await;
    assert_eq!(fields(&receipt["reasons"], &["at", "reason"])[0], "3 the owner \\nobody\\ is not enrolled");
    assert_eq!(slots(&bo, &period(at("08:00"), 1), SHOWN).await, ["1.0 complete"]);
    let cut_short = json!([of("anna", at("09:00"))]).to_string().replace(']', ",");
    anna.assert_refused("POST", "/market/readings", cut_short, 400, "EOF").await;
    assert_eq!(slots(&anna, &period(at("09:00"), 1), SHOWN).await, ["null missing"]);
    anna.assert_refused("GET", &format!("/market/readings?{}", period(at("08:00"), 9600)), "", 400, "62 days").await;

    let devices = Vec::from_iter((0..300).flat_map(|number| quarters(&format!("new-{number}"), at("09:00"), &[1.0])));
    let receipt = anna.post("/market/readings", json!(devices)).await;
    assert_eq!(receipt["accepted"], 197);
    assert!(receipt["reasons"][0]["reason"].as_str().unwrap().contains("room for 20000 readings"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_latest_values_outlive_a_kill_and_late_readings() {
    let mut server = Server::start("12:00");
    let anna = server.enroll("anna", "home", "");
    let counter = |time, kwh: f64| json!({"device": "main", "time": time, "counter": kwh});
    send(&anna, vec![counter(at("00:15"), 12.0), counter(days_ago(1, "23:30"), 9.0)]).await;
    send(&anna, quarters("car", days_ago(20, "08:00"), &[1.0, 2.0])).await;
    server.restart("12:00");

    let anna = server.http_as("anna");
    send(&anna, [vec![counter(days_ago(1, "23:45"), 11.0)], quarters("car", days_ago(21, "08:00"), &[7.0])].concat())
        .await;
    let latest =
        async || fields(&anna.get("/market/readings/latest").await["readings"], &["device", "energy", "counter"]);
    assert_eq!(latest().await, ["car 2.0 null", "main null 12.0"]);
    let night = period(days_ago(1, "23:30"), 4);
    assert_eq!(slots(&anna, &night, SHOWN).await, ["2.0 complete", "0.5 complete", "0.5 complete", "null missing"]);
    send(&anna, vec![counter(at("00:15"), 13.0)]).await;
    assert_eq!(latest().await, ["car 2.0 null", "main null 13.0"]);
    assert_eq!(slots(&anna, &night, &["energy"]).await, ["2.0", "1.0", "1.0", "null"]);

    let first = server.operator().get("/market/readings/latest?limit=1").await;
    let second =
        server.operator().get(&format!("/market/readings/latest?after={}", first["next"].as_str().unwrap())).await;
    assert_eq!(
        (fields(&second["readings"], &["owner", "device"]), second.get("next")),
        (vec!["anna main".into()], None)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn old_days_are_deleted_and_stay_closed() {
    let server = Server::start("12:00");
    let (anna, operator) = (server.enroll("anna", "home", ""), server.operator());
    for (device, days) in [("old", 60), ("main", 35), ("main", 0)] {
        send(&anna, quarters(device, days_ago(days, "08:00"), &[1.0])).await;
    }
    operator.assert_refused("PUT", SETTINGS, json!({"retentionDays": 3}), 400, "from 35").await;
    operator.assert_refused("PUT", SETTINGS, json!({"retention": 35}), 400, "unknown field").await;
    operator.put(SETTINGS, json!({"retentionDays": 35})).await;
    // A clock that is far ahead deletes no more than one that is right.
    operator.put("/clock/time", json!({"now": days_ago(-100, "12:00")})).await;
    assert_eq!(slots(&anna, &period(days_ago(35, "08:00"), 1), SHOWN).await, ["1.0 complete"]);
    assert_eq!(fields(&anna.get("/market/readings/latest").await["readings"], &["device"]), ["main"]);

    assert_eq!(operator.put(SETTINGS, json!({})).await["retentionDays"], 400);
    let old = format!("/market/readings?{}", period(days_ago(60, "08:00"), 1));
    anna.assert_refused("GET", &old, "", 410, "before 2030-01-29T00:00:00Z have been deleted").await;
    assert_eq!(
        anna.post("/market/readings", json!(quarters("old", days_ago(60, "09:00"), &[1.0]))).await["rejected"],
        1
    );
    let audit = operator.get("/authorization/mgmt/audit").await.to_string();
    assert!(audit.contains("metering.set") && audit.contains("\"retentionDays\":35"), "{audit}");

    send(&anna, quarters("new", days_ago(-100, "08:00"), &[1.0])).await;
    operator.put("/clock/time", json!({"now": days_ago(-101, "12:00")})).await;
    assert_eq!(fields(&anna.get("/market/readings/latest").await["readings"], &["device"]), ["new"]);
}
