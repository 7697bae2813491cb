//! The ledger and the guarantees, on random homes over a midnight.

use std::collections::BTreeMap;

use flexoffer::Price;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use vme_settlement::{Bill, Calendar, Contract, Day, Mark, Meter, Money, Owner, Rate, Rates, Rules, Trade, bills};

use crate::*;

const SLOTS: usize = 16;

#[derive(Debug, Clone)]
struct World {
    /// Each is a device of its own, with a schedule that keeps it.
    offers: Vec<(Offer, Schedule)>,
    rates: Vec<Rate>,
    contract: Contract,
}

prop_compose! {
    fn rate()(outside in -100.0..400.0, fees in -20.0..60.0, congestion in prop_oneof![Just(0.0), -300.0..900.0]) -> Rate {
        Rate { outside: Price(outside), fees: Price(fees), local: Price(outside + fees + congestion), estimated: false }
    }
}

prop_compose! {
    fn offer()(kind in 0..4, from in 0..8i64, length in 2..9i64, size in 0.05..1.0f64, wishes in vec(-2.5..2.5f64, 8))
        -> (Offer, Schedule)
    {
        let offer = match kind {
            0 => wash(from, from + length - 2, &[size, 0.3]),
            1 => car(from, from + length, size * 2.0 * length as f64),
            2 => battery(from, from + length, 0.0),
            _ => solar(from, &vec![-2.0 * size; length as usize]),
        };
        let start = offer.starts().take(1 + (wishes[0].abs() * 3.0) as usize).last().unwrap();
        let schedule = Schedule { start, ..offer.closest_to(|slice| Energy(wishes[slice])) };
        (offer, schedule)
    }
}

fn world() -> impl Strategy<Value = World> {
    let rates =
        (0.0..20.0, 0.0..20.0).prop_map(|(time, energy)| Contract::Rates { time: Price(time), energy: Price(energy) });
    let contract = prop_oneof![(0.0..=1.0).prop_map(Contract::ShareOfSaving), rates];
    (vec(offer(), 1..4), vec(rate(), SLOTS), contract).prop_map(|(offers, rates, contract)| World {
        offers,
        rates,
        contract,
    })
}

fn readings() -> impl Strategy<Value = Vec<(Energy, Mark)>> {
    let mark = select(&[Mark::Measured, Mark::Measured, Mark::Estimated, Mark::Partial, Mark::Missing][..]);
    let reading = |(kwh, mark)| (Energy(if mark == Mark::Missing { 0.0 } else { kwh }), mark);
    vec((-3.0..3.0, mark).prop_map(reading), SLOTS)
}

prop_compose! {
    fn trade()(index in 0..SLOTS as i64, kwh in -5.0..5.0, price in -100.0..900.0) -> Trade {
        let (location, energy, price) = (String::new(), Energy(kwh), Price(price));
        Trade { id: "bid".into(), slot: slot(index), location, energy, price, is_only_room: false }
    }
}

impl World {
    /// A home whose meters show just what was scheduled. Its jobs are with two aggregators in turn.
    fn follower(&self) -> Owner {
        let mut owner = Owner { name: "home".into(), ..Owner::default() };
        for (index, (offer, schedule)) in self.offers.iter().enumerate() {
            let nomination = Nomination { device: index.to_string(), ..nominate(offer.clone(), schedule, 0) };
            owner.jobs.extend(jobs_of([(["a", "b"][index % 2], nomination)]));
            let mut readings = vec![(Energy(0.0), Mark::Measured); SLOTS];
            offer.spread(schedule).for_each(|(drawn_in, kwh)| readings[(drawn_in - slot(0)) as usize].0 = kwh);
            owner.meters.push(Meter { device: index.to_string(), is_main: false, start: slot(0), readings });
        }
        owner
    }

    /// One whose meters show anything, with a meter that has no job, and with trades.
    fn anybody(&self, readings: Vec<Vec<(Energy, Mark)>>, trades: Vec<Trade>) -> Owner {
        let meter = |(index, readings): (usize, _)| Meter {
            device: index.to_string(),
            is_main: index == 3,
            start: slot(0),
            readings,
        };
        Owner { meters: readings.into_iter().enumerate().map(meter).collect(), trades, ..self.follower() }
    }

    fn days(&self) -> Vec<Day> {
        let calendar = Calendar::new(Rules { contract: self.contract, ..Rules::default() });
        [0..8, 8..16]
            .map(|slots| Day { slots: slot(slots.start)..slot(slots.end), ..calendar.day_of(slot(slots.start)) })
            .into()
    }

    fn bills_for(&self, owner: &Owner, days: &[Day]) -> Vec<Bill> {
        let by_location = [(String::new(), self.rates.clone().into())].into();
        let rates = Rates { start: slot(0), by_location };
        bills(owner, days, &rates).into_iter().map(Result::unwrap).collect()
    }

    fn bills(&self, owner: &Owner) -> Vec<Bill> {
        self.bills_for(owner, &self.days())
    }

    /// In the currency.
    fn paid(&self, owner: &Owner) -> f64 {
        self.bills(owner).iter().map(|bill| bill.figures.paid).sum::<Money>().0 as f64 / 1e6
    }

    fn cost(&self, offer: &Offer, schedule: &Schedule, price: fn(Rate) -> f64) -> f64 {
        offer.spread(schedule).map(|(at, kwh)| kwh.0 * price(self.rates[(at - slot(0)) as usize]) / 1000.0).sum()
    }
}

fn balances<'a>(entries: impl IntoIterator<Item = &'a Bill>) -> BTreeMap<&'a str, Money> {
    let mut balances = BTreeMap::<_, Money>::new();
    for posting in entries.into_iter().flat_map(|entry| &entry.postings) {
        *balances.entry(&*posting.account).or_default() += posting.amount;
    }
    balances.retain(|_, amount| *amount != Money(0));
    balances
}

/// Rounding moves each of a few figures by half a millionth.
const ROUNDING: f64 = 1e-5;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn entries_sum_to_zero_and_corrections_to_the_last_bill(
        world in world(), versions in vec((vec(readings(), 0..5), vec(trade(), 0..4)), 1..4),
    ) {
        let mut ledger = Vec::new();
        for (readings, trades) in versions {
            let bill = world.bills(&world.anybody(readings, trades)).remove(1);
            ledger.extend(bill.clone().correction(&ledger));
            prop_assert_eq!(balances(&ledger), balances([&bill]));
            prop_assert_eq!(balances([&bill]).remove("owner:home").unwrap_or_default(), -bill.figures.paid);
            prop_assert_eq!(bill.correction(&ledger), None);
        }
        for entry in &ledger {
            prop_assert_eq!(entry.postings.iter().map(|posting| posting.amount).sum::<Money>(), Money(0));
            prop_assert_eq!(&serde_json::from_str::<Bill>(&serde_json::to_string(entry).unwrap()).unwrap(), entry);
        }
    }

    #[test]
    fn a_day_is_the_same_alone_or_with_others(world in world(), readings in vec(readings(), 0..5), trades in vec(trade(), 0..4)) {
        let owner = world.anybody(readings, trades);
        let one_by_one = Vec::from_iter(world.days().chunks(1).flat_map(|day| world.bills_for(&owner, day)));
        prop_assert_eq!(one_by_one, world.bills(&owner));
    }

    #[test]
    fn a_home_that_follows_pays_what_it_would_have_unmanaged_less_its_reward(world in world(), other in readings()) {
        let mut owner = world.follower();
        let uncongested = |rate: Rate| rate.outside.0 + rate.fees.0;
        let mut unmanaged: f64 = other.iter().zip(&world.rates).map(|((kwh, _), &rate)| kwh.0 * uncongested(rate) / 1000.0).sum();
        unmanaged += world.offers.iter().map(|(offer, _)| world.cost(offer, &offer.unmanaged(), uncongested)).sum::<f64>();
        owner.meters.push(Meter { device: "house".into(), is_main: false, start: slot(0), readings: other });
        for Bill { figures, .. } in world.bills(&owner) {
            prop_assert!(figures.reward >= Money(0));
            prop_assert_eq!(figures.paid, figures.unmanaged - figures.reward);
            unmanaged -= figures.unmanaged.0 as f64 / 1e6;
        }
        prop_assert!(unmanaged.abs() < ROUNDING, "{unmanaged}");
    }

    #[test]
    fn a_main_meter_counts_nothing_twice(world in world(), house in vec(0.0..2.0, SLOTS), devices_report: bool) {
        let (mut apart, mut whole) = (world.follower(), world.follower());
        let mut readings = Vec::from_iter(house.into_iter().map(|kwh| (Energy(kwh), Mark::Measured)));
        apart.meters.push(Meter { device: "house".into(), is_main: false, start: slot(0), readings: readings.clone() });
        for meter in &whole.meters {
            readings.iter_mut().zip(&meter.readings).for_each(|(sum, part)| sum.0 += part.0);
        }
        whole.meters.retain(|_| devices_report);
        whole.meters.insert(0, Meter { device: "main".into(), is_main: true, start: slot(0), readings });
        prop_assert!((world.paid(&whole) - world.paid(&apart)).abs() < ROUNDING);
    }

    #[test]
    fn overriding_the_plan_never_pays(world in world()) {
        let mut owner = world.follower();
        let followed = world.paid(&owner);
        let (offer, schedule) = &world.offers[0];
        owner.jobs[0] = jobs_of([("a", Nomination { device: "0".into(), ..nominate(offer.clone(), schedule, 0).unplanned() })]).remove(0);
        prop_assert!(world.paid(&owner) >= followed - ROUNDING);
    }

    #[test]
    fn aggregators_get_the_congestion_that_their_homes_paid(world in world()) {
        let bills = world.bills(&world.follower());
        let congestion = |rate: Rate| rate.local.0 - rate.outside.0 - rate.fees.0;
        let paid: f64 = world.offers.iter().map(|(offer, schedule)| world.cost(offer, schedule, congestion)).sum();
        let is_credit = |posting: &&vme_settlement::Posting| {
            posting.item == vme_settlement::Item::CongestionCredit && posting.account.starts_with("aggregator:")
        };
        let credited: Money = bills.iter().flat_map(|bill| &bill.postings).filter(is_credit).map(|posting| posting.amount).sum();
        prop_assert!((credited.0 as f64 / 1e6 - paid).abs() < ROUNDING);
        prop_assert!(!balances(&bills).contains_key("congestion"));
    }

    #[test]
    fn moving_a_jobs_energy_never_pays(world in world(), moves in vec((0..99i64, 0..99i64, 0.0..2.0), 1..5)) {
        let mut owner = world.follower();
        let followed = world.paid(&owner);
        let slots = owner.jobs[0].slots.clone();
        let index = |pick: i64| (slots.start - slot(0) + pick % (slots.end - slots.start)) as usize;
        for (from, to, kwh) in moves {
            owner.meters[0].readings[index(from)].0 -= Energy(kwh);
            owner.meters[0].readings[index(to)].0 += Energy(kwh);
        }
        prop_assert!(world.paid(&owner) >= followed - ROUNDING);
    }

    #[test]
    fn extra_energy_costs_at_least_the_local_and_the_outside_price(world in world(), pick in 0..99i64, kwh in 0.0..3.0) {
        let mut owner = world.follower();
        let (followed, job) = (world.paid(&owner), &owner.jobs[0]);
        prop_assume!(job.planned.iter().map(|planned| planned.scheduled.0).sum::<f64>() >= 0.0);
        let index = (job.slots.start - slot(0) + pick % (job.slots.end - job.slots.start)) as usize;
        owner.meters[0].readings[index].0 += Energy(kwh);
        let Rate { outside, fees, local, .. } = world.rates[index];
        prop_assert!(world.paid(&owner) - followed >= kwh * local.0.max(outside.0 + fees.0) / 1000.0 - ROUNDING);
    }

    #[test]
    fn a_car_that_never_came_is_credited_nothing(world in world(), wishes in vec(0.0..2.0, 8)) {
        let offer = car(4, 12, 5.0);
        let world = World { offers: vec![(offer.clone(), offer.closest_to(|slice| Energy(wishes[slice])))], ..world };
        let mut owner = world.follower();
        owner.meters[0].readings.fill((Energy(0.0), Mark::Measured));
        let figures = world.bills(&owner).iter().fold(vme_settlement::Figures::default(), |sum, bill| sum + bill.figures);
        prop_assert_eq!([figures.reward, figures.saving, figures.shortfall], [Money(0); 3]);
        prop_assert!(figures.unmanaged.0.abs() <= 5 && figures.paid.0 >= -5, "{figures:?}");
    }

    #[test]
    fn missing_readings_are_marked_and_billed_as_scheduled(world in world()) {
        let followed = world.follower();
        let lines: usize = followed.jobs.iter().map(|job| job.planned.len()).sum();
        let unmetered = Owner { meters: Vec::new(), ..followed.clone() };
        prop_assert_eq!(world.bills(&unmetered).iter().map(|bill| bill.figures.missing_readings).sum::<i64>(), lines as i64);
        prop_assert!((world.paid(&unmetered) - world.paid(&followed)).abs() < ROUNDING);
    }

    #[test]
    fn offering_the_rest_again_changes_nothing_in_any_order(
        kwh in 1.0..20.0f64,
        plans in vec((any::<bool>(), vec(0.0..2.0, 12)), 12),
        order in Just(Vec::from_iter(0..36)).prop_shuffle(),
    ) {
        let (mut versions, mut drawn, mut plan) = (Vec::<Nomination>::new(), Vec::<f64>::new(), Vec::new());
        for (now, (offers_again, wishes)) in (0..).zip(plans) {
            if offers_again || now == 0 {
                let rest = car(now, 12, (kwh - drawn.iter().sum::<f64>()).max(0.0));
                let schedule = rest.closest_to(|slice| Energy(wishes[slice]));
                plan = schedule.energy.iter().rev().map(|energy| energy.0).collect();
                let version = Nomination::new("home", rest, &schedule, at(now));
                versions.extend(versions.last().map(|last| ended(last.clone(), at(now))));
                versions.push(version);
            }
            drawn.extend(plan.pop());
        }
        let jobs = jobs_of(order.iter().map(|index| ("a", versions[index % versions.len()].clone())));
        let once = jobs_of([("a", nominate(car(0, 12, kwh), &schedule(0, &drawn), 0))]);
        prop_assert_eq!((jobs.len(), jobs[0].planned.len()), (1, once[0].planned.len()));
        prop_assert!((jobs[0].flexibility.energy - once[0].flexibility.energy).abs() < 1e-6);
        for (a, b) in jobs[0].planned.iter().zip(&once[0].planned) {
            prop_assert!(a.slot == b.slot && (a.scheduled - b.scheduled).0.abs() + (a.unmanaged - b.unmanaged).0.abs() < 1e-6);
        }
    }
}
