//! The cheapest way through slices with bounds on their running total. It is exact.
//!
//! Suppose that stored energy had a value. Each slice would store all that costs it less, so the running total would
//! be a rising function of that value: a supply curve. Going forward, each slice adds its pieces to the supply curve.
//! A lower bound on the total buys the cheapest supply outright, and an upper bound drops the dearest. Going backward
//! from the end, where stored energy is worth nothing, those cuts tell what it is worth in each slice.

use flexoffer::Slice;

use super::curve::Curves;

#[derive(Default)]
pub(super) struct Chain {
    supply: Supply,
    stages: Vec<Stage>,
}

/// What the forward pass learns about a slice. Each pair is a lower and an upper end.
struct Stage {
    /// The totals that can be reached before it.
    before: (f64, f64),
    stored: (f64, f64),
    /// The values of stored energy at which the bounds on its total begin to bind.
    value: (f64, f64),
}

/// The bends of the supply curve.
#[derive(Default)]
struct Supply {
    bends: Vec<Bend>,
    /// The bends before this one are used up.
    first: usize,
    /// The bends from this one on are not yet in the order of price. Many offers need that order only at their end.
    unsorted: usize,
    /// Room to sort in.
    keys: Vec<i64>,
    spare: Vec<Bend>,
}

/// At `price`, the supply jumps by a flat piece of `slice`, and its growth per unit of price changes.
#[derive(Debug, Clone, Copy)]
struct Bend {
    price: f64,
    growth: f64,
    jump: f64,
    slice: usize,
}

impl Chain {
    /// Fills `stored` with the energy that each slice stores.
    pub fn solve(&mut self, slices: &[Slice], curves: &Curves, stored: &mut Vec<f64>) {
        let Self { supply, stages } = self;
        supply.clear();
        stages.clear();
        stored.clear();
        let (mut least, mut most) = (0.0, 0.0);
        for (k, (slice, curve)) in slices.iter().zip(curves.iter()).enumerate() {
            let mut highest = curve.least;
            for piece in curve.pieces {
                highest += piece.length;
                if piece.to > piece.from {
                    let growth = piece.length / (piece.to - piece.from);
                    supply.bends.push(Bend { price: piece.from, growth, jump: 0.0, slice: k });
                    supply.bends.push(Bend { price: piece.to, growth: -growth, jump: 0.0, slice: k });
                } else {
                    supply.bends.push(Bend { price: piece.from, growth: 0.0, jump: piece.length, slice: k });
                }
            }
            stored.push(curve.least);
            let (before, mut value) = ((least, most), (f64::NEG_INFINITY, f64::INFINITY));
            (least, most) = (least + curve.least, most + highest);
            let needed = slice.total.lower.0.min(most);
            if least < needed {
                value.0 = supply.buy_cheapest(needed - least, stored);
                least = needed;
            }
            let allowed = slice.total.upper.0.max(least);
            if most > allowed {
                value.1 = supply.drop_dearest(most - allowed);
                most = allowed;
            }
            stages.push(Stage { before, stored: (curve.least, highest), value });
        }
        for bend in supply.bends[supply.first..].iter().filter(|bend| bend.price < 0.0) {
            stored[bend.slice] += bend.jump;
        }
        let (mut value, mut total) = (0.0_f64, 0.0);
        for ((stage, curve), stored) in stages.iter().zip(curves.iter()).zip(stored.iter_mut()).rev() {
            value = within(value, stage.value);
            for piece in curve.pieces.iter().filter(|piece| piece.to > piece.from && value > piece.from) {
                *stored += piece.length * ((value - piece.from) / (piece.to - piece.from)).min(1.0);
            }
            total += *stored;
        }
        // Rounding must not add up to a broken bound, so step back through totals that are known to be reachable.
        total = within(total, (least, most));
        for (stage, stored) in stages.iter().zip(stored).rev() {
            *stored = within(within(*stored, (total - stage.before.1, total - stage.before.0)), stage.stored);
            total -= *stored;
        }
    }
}

/// Unlike `f64::clamp`, it allows ends that rounding has crossed.
fn within(value: f64, (lower, upper): (f64, f64)) -> f64 {
    let value = if value < lower { lower } else { value };
    if value > upper { upper } else { value }
}

impl Supply {
    fn clear(&mut self) {
        self.bends.clear();
        (self.first, self.unsorted) = (0, 0);
    }

    /// Among equal prices the earlier slice comes first, so that devices get their energy early.
    #[inline(always)]
    fn sort(&mut self) {
        const FEW: usize = 12;
        if self.bends.len() - self.unsorted > FEW {
            self.sort_many();
        } else {
            let bends = &mut self.bends[self.first..];
            for mut at in self.unsorted - self.first..bends.len() {
                let bend = bends[at];
                while at > 0 && bends[at - 1].price > bend.price {
                    bends[at] = bends[at - 1];
                    at -= 1;
                }
                bends[at] = bend;
            }
        }
        self.unsorted = self.bends.len();
    }

    /// Integers sort several times faster than bends, so this sorts the prices' bits, with the last few replaced by
    /// the bends' positions.
    fn sort_many(&mut self) {
        let bends = &self.bends[self.first..];
        let position_mask = bends.len().next_power_of_two() as i64 - 1;
        self.keys.clear();
        self.keys.extend(bends.iter().zip(0..).map(|(bend, position)| {
            let bits = bend.price.to_bits() as i64;
            (if bits < 0 { bits ^ i64::MAX } else { bits }) & !position_mask | position
        }));
        self.keys.sort_unstable();
        self.spare.clear();
        self.spare.extend(self.keys.iter().map(|key| bends[(key & position_mask) as usize]));
        std::mem::swap(&mut self.bends, &mut self.spare);
        self.first = 0;
    }

    /// Takes `amount` from the cheap end, and gives the price reached. Flat pieces go to their slices in `stored`.
    #[inline(always)]
    fn buy_cheapest(&mut self, mut amount: f64, stored: &mut [f64]) -> f64 {
        self.sort();
        let (mut price, mut growth) = (f64::NEG_INFINITY, 0.0);
        while let Some(bend) = self.bends.get_mut(self.first) {
            if growth > 0.0 {
                let on_the_way = growth * (bend.price - price);
                if on_the_way >= amount {
                    price += amount / growth;
                    self.first -= 1;
                    self.bends[self.first] = Bend { price, growth, jump: 0.0, slice: 0 };
                    break;
                }
                amount -= on_the_way;
            }
            (price, growth) = (bend.price, growth + bend.growth);
            if bend.jump >= amount {
                stored[bend.slice] += amount;
                (bend.jump, bend.growth) = (bend.jump - amount, growth);
                break;
            }
            stored[bend.slice] += bend.jump;
            amount -= bend.jump;
            self.first += 1;
        }
        price
    }

    /// Takes `amount` from the dear end, and gives the price reached.
    #[inline(always)]
    fn drop_dearest(&mut self, mut amount: f64) -> f64 {
        self.sort();
        let (mut price, mut growth) = (f64::INFINITY, 0.0);
        while let Some(bend) = self.bends[self.first..].last_mut() {
            if growth > 0.0 {
                let on_the_way = growth * (price - bend.price);
                if on_the_way >= amount {
                    price -= amount / growth;
                    self.bends.push(Bend { price, growth: -growth, jump: 0.0, slice: 0 });
                    break;
                }
                amount -= on_the_way;
            }
            (price, growth) = (bend.price, growth - bend.growth);
            if bend.jump >= amount {
                (bend.jump, bend.growth) = (bend.jump - amount, -growth);
                break;
            }
            amount -= bend.jump;
            self.bends.pop();
        }
        self.unsorted = self.bends.len();
        price
    }
}
