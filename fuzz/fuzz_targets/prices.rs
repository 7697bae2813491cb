//! Any price file. Prices that are accepted must be finite and in order, and survive being written.

#![no_main]

use flexoffer::Prices;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(prices) = Prices::read(file) else { return };
    assert!(prices.iter().is_sorted_by(|earlier, later| earlier.0 < later.0));
    assert!(prices.iter().all(|(_, price)| price.0.is_finite()));
    let end = prices.span().expect("a file without prices is refused").end;
    assert!(prices.series(end + -2..end + 2).unwrap().iter().all(|price| price.0.is_finite()));
    // Writing years of prices would leave little time for other inputs.
    if prices.iter().nth(1000).is_none() {
        assert_eq!(Prices::read(&serde_json::to_vec(&prices).unwrap()), Ok(prices));
    }
});
