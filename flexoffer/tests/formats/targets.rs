//! Target curves.

use flexoffer::{Power, Target};

use crate::{assert_says, slot};

#[test]
fn rows_last_their_step_and_an_empty_cell_is_no_target() {
    let file = "start,kw\n2027-01-05T12:00:00Z,-5\n2027-01-05T13:00:00Z,\n2027-01-05T14:00:00Z,7.5\n";
    let target = Target::read(file.as_bytes()).unwrap();
    let found = ["11:45", "12:45", "13:00", "14:45", "15:00"].map(|clock| target.at(slot(clock)));
    assert_eq!(found, [None, Some(Power(-5.0)), None, Some(Power(7.5)), None]);
    assert_eq!(serde_json::from_str::<Target>(&serde_json::to_string(&target).unwrap()).unwrap(), target);
}

#[test]
fn a_bad_target_is_refused_with_its_cause() {
    for (file, cause) in [
        ("start,price\n2027-01-05T12:00:00Z,5\n", "the header needs kw"),
        ("start,kw\n", "no target"),
        ("start,kw\n2027-01-05T12:00:00Z,5\n2027-01-05T12:00:00Z,6\n", "line 3: the target 6"),
    ] {
        assert_says(Target::read(file.as_bytes()).unwrap_err(), cause);
    }
    let too_large = r#"[{"start": "2027-01-05T12:00:00Z", "kw": 1e300}]"#;
    assert_says(serde_json::from_str::<Target>(too_large).unwrap_err(), "is not within");
}
