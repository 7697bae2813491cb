//! Any body of readings. Those that are accepted must give the same sheets all at once as one by one.

#![no_main]

use std::collections::BTreeMap;

use vme_metering::{
    Day,
    fuzzing::{Defaults, Folder, New, News, Reader, Sheet},
};

/// Comparing more would leave little time for other inputs.
const MOST_READINGS: usize = 12;

fn add(sheets: &mut BTreeMap<Day, Sheet>, news: News) {
    let mut folder = Folder::new(news);
    while let wanted @ [_, ..] = &folder.wanted(&(Day(0)..=Day(100_000)))[..] {
        folder.sheets.extend(wanted.iter().map(|day| (*day, sheets.get(day).cloned().unwrap_or_default())));
    }
    assert!(folder.add(usize::MAX).is_empty());
    for day in &folder.changed {
        sheets.insert(*day, Sheet::unpack(&folder.sheets[day].pack().unwrap()).unwrap());
        assert_eq!(sheets[day], folder.sheets[day]);
    }
    sheets.retain(|_, sheet| *sheet != Sheet::default());
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let reader = Reader { defaults: &Defaults::default(), meters: &BTreeMap::new(), speaks_for_others: true };
    let mut readings = Vec::new();
    if reader.read(body, |place, reading| readings.extend(reading.ok().map(|reading| (place, reading)))).is_err() {
        return;
    }
    let (mut all, mut at_once, mut one_by_one) = (News::new(), BTreeMap::new(), BTreeMap::new());
    for (place, reading) in readings.into_iter().take(MOST_READINGS) {
        let new = New { entry: reading.entry, place };
        all.entry(reading.channel.clone()).or_default().push(new);
        add(&mut one_by_one, News::from([(reading.channel, vec![new])]));
    }
    add(&mut at_once, all);
    assert_eq!(at_once, one_by_one);
    for (_, series) in at_once.iter().flat_map(|(day, sheet)| sheet.devices(*day)) {
        assert!(series.iter().flatten().all(|slot| slot.energy.0.is_finite()));
    }
});
