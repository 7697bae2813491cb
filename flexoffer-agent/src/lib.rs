//! The Flex-Offer Agent: it turns what devices need into flex-offers, and runs their schedules.
//!
//! One agent hosts many homes. A device runs whatever happens to the aggregator: with no schedule, it runs its default.

mod aggregators;
mod commands;
mod controller;
mod device;
mod device_json;
mod devices;
mod offers;
mod reports;
mod runner;
mod schedules;

use axum::extract::FromRef;
use vme_migrations::{Database, Transaction};
use vme_offer_book::{self as book, Entry, Intake, pages};
use vme_service::{
    Api, Context, ErrorForm, Outbox, Result, Routes, Service,
    events::{PROVIDER_BACK, PROVIDER_GONE},
};

pub use controller::Setpoint;
pub use device::{Device, Kind, Program};

#[derive(Clone)]
struct Agent {
    context: Context,
    database: Database,
    outbox: Outbox,
    intake: Intake,
}

impl FromRef<Agent> for Database {
    fn from_ref(agent: &Agent) -> Self {
        agent.database.clone()
    }
}

impl Agent {
    /// Commits a change to the book, and has the aggregator and the devices of these entries told.
    async fn commit(&self, transaction: Transaction, entries: &[Entry]) -> Result<()> {
        // Also after a failure, since a commit whose answer was lost may have happened.
        let committed = transaction.commit().await;
        self.follow_up(entries);
        Ok(committed?)
    }

    fn follow_up(&self, entries: &[Entry]) {
        self.command_devices(entries);
        self.report_soon();
        self.run_soon();
    }
}

/// Also takes up the schedules that were running at the last stop.
pub async fn start(context: Context, database: Database) -> Result<Service> {
    let agent = Agent {
        outbox: Outbox::new(&context, &database),
        intake: Intake::default(),
        context: context.clone(),
        database,
    };
    agent.follow_up(&book::select(&agent.database, "due IS NOT NULL AND power IS NOT NULL", vec![]).await?);
    agent.review_aggregators();
    agent.withdraw_moved_offers().await?;
    Ok(Routes::new(&context)
        .get(Api::DEVICES, "/ders", devices::list)
        .post(Api::DEVICES, "/ders", devices::add)
        .get(Api::DEVICES, "/ders/{id}", devices::show)
        .put(Api::DEVICES, "/ders/{id}", devices::put)
        .delete(Api::DEVICES, "/ders/{id}", devices::delete)
        .post(Api::DEVICES, "/ders/{id}/flexoffer/{duration}", offers::make_within)
        .get(Api::DEVICES, "/flexoffers", pages::list)
        .post(Api::DEVICES, "/flexoffers", offers::submit)
        .get(Api::DEVICES, "/flexoffers/{id}", pages::show)
        .delete(Api::DEVICES, "/flexoffers/{id}", offers::withdraw)
        .post(Api::DEVICES, "/flexoffers/{id}/{startdate}/{enddate}", offers::make_between)
        .post(Api::DEVICES, "/flexoffers/{id}/execute", schedules::execute)
        .put(Api::SCHEDULES, "/flexoffers/{id}/schedule", schedules::receive_one)
        .put(Api::SCHEDULES, "/schedules", schedules::receive_many)
        .on_event(PROVIDER_GONE, "/providers/gone", aggregators::hear_of_providers)
        .on_event(PROVIDER_BACK, "/providers/back", aggregators::hear_of_providers)
        .finish(agent, ErrorForm::ProblemDocument))
}
