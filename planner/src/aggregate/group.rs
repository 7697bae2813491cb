//! Which offers go together: start with the fewest groups, and keep halving those that lose the most.

use flexoffer::{Offer, Prices, limits::MAX_KWH};
use rayon::prelude::*;

use super::{
    cuts::cuts,
    lockstep::{Lockstep, MAX_SLOTS},
    member::Member,
    pool::Pool,
    scenarios::{Gains, Scenarios},
    split::Recipe,
};
use crate::{Error, Progress, network::Network, response::Responder, task::Task};

pub(super) struct Group<'a> {
    pub members: Vec<&'a Member<'a>>,
    /// What the members could gain on their own but cannot together.
    pub nearby_loss: f64,
    pub other_days_loss: f64,
    is_pool: bool,
}

pub(super) struct Grouper<'a> {
    pub network: &'a Network<'a>,
    pub scenarios: &'a Scenarios,
}

/// The fewest groups: one for each place, or several where one would last too long or be too large.
pub(super) fn fewest<'a>(members: &'a [Member<'a>]) -> Vec<Vec<&'a Member<'a>>> {
    let mut groups: Vec<Vec<&Member>> = Vec::new();
    for neighbours in members.chunk_by(|a, b| a.task.place == b.task.place) {
        let mut waiting: Vec<_> = neighbours.iter().collect();
        while let Some(first) = waiting.iter().map(|member| member.slots()).min_by_key(|slots| slots.start) {
            let fits = |member: &&Member| member.slots() == first || member.slots().end - first.start <= MAX_SLOTS;
            let (together, later): (Vec<_>, _) = waiting.into_iter().partition(fits);
            let mut kwh = 0.0;
            let still_fits = |last: &&Member, next: &&Member| {
                kwh += last.task.reach;
                let fits = kwh + next.task.reach <= MAX_KWH;
                kwh = if fits { kwh } else { 0.0 };
                fits
            };
            groups.extend(together.chunk_by(still_fits).map(<[_]>::to_vec));
            waiting = later;
        }
    }
    groups
}

impl Grouper<'_> {
    /// Halves groups until there are `most`, or they lose no more than `enough` at nearby prices.
    pub fn refine<'a>(
        &self,
        groups: Vec<Vec<&'a Member<'a>>>,
        most: usize,
        enough: f64,
        progress: &dyn Fn(Progress),
    ) -> Vec<Group<'a>> {
        let measure = |responder: &mut _, members| self.measure(members, responder);
        let mut groups: Vec<_> = groups.into_par_iter().map_init(Responder::default, measure).collect();
        while groups.iter().map(|group| group.nearby_loss).sum::<f64>() > enough {
            progress(Progress::Grouping { macro_offers: groups.len() });
            groups.sort_by(|a, b| b.loss().total_cmp(&a.loss()));
            // Several at a time, which keeps all cores busy and the rounds few.
            let threshold = (0.7 * groups.first().map_or(0.0, Group::loss)).max(1e-9);
            let count = groups.partition_point(|group| group.loss() > threshold).min(most.saturating_sub(groups.len()));
            if count == 0 {
                break;
            }
            let halves: Vec<_> = groups.par_drain(..count).flat_map_iter(|group| self.halve(&group)).collect();
            groups.extend(halves);
        }
        groups.sort_by_key(|group| (group.members[0].task.place, group.members[0].task.index));
        groups
    }

    fn halve<'a>(&self, group: &Group<'a>) -> Vec<Group<'a>> {
        let measure = |responder: &mut _, halves: [_; 2]| halves.map(|half| self.measure(half, responder));
        let ways: Vec<_> = cuts(&group.members).into_par_iter().map_init(Responder::default, measure).collect();
        let loss = |halves: &[Group; 2]| halves[0].loss() + halves[1].loss();
        ways.into_iter().min_by(|a, b| loss(a).total_cmp(&loss(b))).into_iter().flatten().collect()
    }

    fn measure<'a>(&self, members: Vec<&'a Member<'a>>, responder: &mut Responder) -> Group<'a> {
        if members.len() == 1 {
            return Group { members, nearby_loss: 0.0, other_days_loss: 0.0, is_pool: false };
        }
        let mut gains = |offer: Offer| {
            let task = Task::new(0, &offer, 0, self.network);
            let base = offer.default_schedule.clone().map(|base| task.choice(base)).unwrap_or_default();
            self.scenarios.gains(&task, &base, responder)
        };
        let lockstep = gains(Lockstep::new(&members, self.network).offer());
        let pool = Pool::new(&members).map(|pool| gains(pool.offer(self.network)));
        let pool = pool.filter(|pool| pool.other_days() > lockstep.other_days());
        let loss = |mean: fn(&Gains) -> f64| {
            members.iter().map(|member| mean(&member.gains)).sum::<f64>() - mean(&pool.unwrap_or(lockstep))
        };
        let (nearby_loss, other_days_loss) = (loss(Gains::nearby), loss(Gains::other_days));
        Group { members, nearby_loss, other_days_loss, is_pool: pool.is_some() }
    }
}

impl Group<'_> {
    fn loss(&self) -> f64 {
        self.nearby_loss + self.other_days_loss
    }

    pub fn recipe(&self, id: String, network: &Network, prices: &Prices) -> Result<Recipe, Error> {
        let pool = Pool::new(&self.members).filter(|_| self.is_pool).map(|pool| (pool.offer(network), pool.rule()));
        // `vme plan` rejects an offer with no known price in its window. It must not do so where it took the members.
        let (mut offer, rule) = pool.filter(|(offer, _)| prices.knows_any(offer.slots())).unwrap_or_else(|| {
            let mut lockstep = Lockstep::new(&self.members, network);
            if !prices.knows_any(lockstep.offer().slots()) {
                lockstep.cover_windows();
            }
            (lockstep.offer(), lockstep.rule())
        });
        offer.id = id;
        offer.location = network.name(self.members[0].task.place).to_owned();
        offer.assignment_deadline =
            self.members.iter().filter_map(|member| member.task.offer.assignment_deadline).min();
        offer.validate().map_err(Error::MacroOffer)?;
        Ok(Recipe { offer, rule })
    }
}
