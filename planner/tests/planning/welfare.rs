//! Clearings against those of HiGHS, a general solver.

use std::{fmt::Write, fs, path::Path, process::Command};

use flexoffer::{Offer, Slot};
use rayon::prelude::*;
use serde::Deserialize;
use vme_planner::Rules;

use crate::{
    books::{Book, SLOTS},
    random::Random,
    support::FIRST,
};

/// How many offers and bids.
const SIZES: [(i64, i64); 10] =
    [(0, 300), (1, 30), (2, 100), (3, 0), (5, 200), (10, 50), (10, 1000), (40, 0), (40, 500), (200, 3000)];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Best {
    status: String,
    cost: f64,
    lower_bound: f64,
}

fn by_highs(book: &Book) -> Best {
    let (mut prices, mut offers) = ("start,price\n".to_owned(), String::new());
    let mut grid = "start,location,parent,base_kw,import_limit_kw,export_limit_kw,import_fee,export_fee\n".to_owned();
    for slot in Slot::each(FIRST..FIRST + SLOTS) {
        writeln!(prices, "{slot},{}", book.prices.known(slot).unwrap().0).unwrap();
        for location in book.grid.locations() {
            let (parent, at) = (&book.grid.locations()[location.parent.unwrap_or(0)].name, location.at(slot));
            let values = [at.base.0, at.import_limit.0, at.export_limit.0, at.import_fee.0, at.export_fee.0];
            writeln!(grid, "{slot},{},{parent},{}", location.name, values.map(|at| at.to_string()).join(",")).unwrap();
        }
    }
    for offer in &book.offers {
        writeln!(offers, "{}", serde_json::to_string(&Offer { id: "any".to_owned(), ..offer.clone() }).unwrap())
            .unwrap();
    }
    let (folder, bids) = (tempfile::tempdir().unwrap(), serde_json::to_string(&book.bids).unwrap());
    for (name, text) in [("prices.csv", prices), ("grid.csv", grid), ("offers.jsonl", offers), ("bids.json", bids)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench/highs_clear.py");
    let output = Command::new("python3").arg("-B").arg(script).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// What the planner misses, as a share of the best welfare, and of that or the possible saving if it is larger.
fn missed(seed: u64) -> [f64; 2] {
    let (offers, bids) = SIZES[seed as usize % SIZES.len()];
    let book = Book::random(&mut Random::new(seed), offers, bids, true);
    let (best, report) = (by_highs(&book), book.clear(&Rules::default()).report);
    assert!(best.status == "Optimal" && report.overloads.is_empty(), "seed {seed}: {best:?} {report:?}");
    let (slack, missed) = (1e-6 * (1.0 + best.cost.abs()), report.cost - best.cost);
    assert!(report.lower_bound <= best.cost + slack, "seed {seed}: the bound is false: {best:?} {report:?}");
    assert!(report.cost >= best.lower_bound - slack, "seed {seed}: too good to be true: {best:?} {report:?}");
    let at_stake = best.cost.abs().max(report.unmanaged_cost - best.cost);
    [best.cost.abs(), at_stake].map(|whole| missed / whole.max(1e-9))
}

/// The bids' gains and the offers' costs can nearly cancel. A rare book with indivisible offers then misses more than a
/// thousandth of what is left, but none may miss that share of the possible saving as well.
#[test]
#[ignore = "needs python3 with highspy"]
fn welfare_is_within_a_thousandth_of_the_best_in_99_books_of_100() {
    // HiGHS needs minutes for a few hundred.
    let count = std::env::var("VME_TEST_BOOKS").map_or(60, |count| count.parse().unwrap());
    let books: Vec<_> = (0..count).into_par_iter().map(|seed| (seed, missed(seed))).collect();
    let beyond: Vec<_> = books.iter().filter(|(_, [of_welfare, _])| *of_welfare > 1e-3).collect();
    println!("Of {} books, these seeds miss more than 0.001 of the welfare: {beyond:?}", books.len());
    assert!(beyond.len() <= books.len() / 100);
    assert!(books.iter().all(|(_, [_, of_stake])| *of_stake <= 1e-3));
}
