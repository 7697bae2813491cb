//! Any file of offers. An offer that is accepted must have a schedule, and survive being written.

#![no_main]

use flexoffer::{Offer, Parsed, read_offers};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for parsed in read_offers(file).into_iter().flatten() {
        let Parsed::Offer(offer) = parsed else { continue };
        let schedule = offer.unmanaged();
        assert_eq!(offer.check(&schedule), Ok(()));
        assert!(offer.spread(&schedule).all(|(slot, energy)| offer.slots().contains(&slot) && energy.0.is_finite()));
        assert_eq!(offer.read_schedule(&offer.write_schedule(&schedule)).err(), None);

        let written = serde_json::to_string(&offer).unwrap();
        let read = Offer::parse(&written);
        assert!(matches!(read, Parsed::Offer(_)), "{read:?}: {written}");
    }
});
