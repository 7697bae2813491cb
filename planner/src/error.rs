//! Why there is no plan.

use flexoffer::{Fault, Rejection, limits::MAX_PRICE};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there are no prices")]
    NoPrices,
    #[error(
        "the problem is too large: {locations} locations with limits over {slots} slots, where their product may be \
         {most}; plan a shorter period at a time"
    )]
    TooLarge { locations: usize, slots: usize, most: usize },
    #[error(
        "at location {location:?}, import_fee and export_fee add up to less than zero, so that energy would earn money \
         by going out and in again"
    )]
    Fees { location: String },
    #[error("priceCap must be above 0 and at most {MAX_PRICE:e}")]
    PriceCap,
    #[error(
        "these offers make at least {fewest} macro offers, because none may span two locations with limits or fees, \
         last more than 100 days or pass 1e9 kWh"
    )]
    TooFewMacroOffers { fewest: usize },
    #[error("a macro offer would pass a limit on offers, so allow more of them: {0}")]
    MacroOffer(Rejection),
    #[error("{given} schedules were given for {wanted} macro offers")]
    ScheduleCount { given: usize, wanted: usize },
    #[error("the schedule of macro offer {id}: {fault}")]
    BadSchedule { id: String, fault: Fault },
    #[error("the split is damaged: its offers and macro offers do not fit together")]
    DamagedSplit,
}
