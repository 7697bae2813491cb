//! The Flex-Offer Agent: it turns what devices need into flex-offers, and runs their schedules.
//!
//! One agent hosts many homes. A device runs whatever happens to the aggregator: with no schedule, it runs its default.

mod commands;
mod controller;
mod device;
mod device_json;
mod devices;
mod offers;
mod reports;
mod runner;
mod schedules;

use axum::{
    extract::FromRef,
    routing::{get, post, put},
};
use vme_migrations::{Database, Transaction};
use vme_offer_book::{self as book, Entry, pages};
use vme_service::{Api, Context, ErrorForm, Result, Routes, Service};

pub use controller::Setpoint;
pub use device::{Device, Kind, Program};

#[derive(Clone)]
struct Agent {
    context: Context,
    database: Database,
}

impl FromRef<Agent> for Database {
    fn from_ref(agent: &Agent) -> Self {
        agent.database.clone()
    }
}

impl Agent {
    /// Commits a change to the book, and has the aggregator and the devices of these entries told.
    async fn commit(&self, transaction: Transaction, entries: &[Entry]) -> Result<()> {
        transaction.commit().await?;
        self.follow_up(entries);
        Ok(())
    }

    fn follow_up(&self, entries: &[Entry]) {
        self.command_devices(entries);
        self.report_soon();
        self.run_soon();
    }
}

/// Also takes up the schedules that were running at the last stop.
pub async fn start(context: Context, database: Database) -> Result<Service> {
    let agent = Agent { context: context.clone(), database };
    agent.follow_up(&book::select(&agent.database, "due IS NOT NULL AND power IS NOT NULL", vec![]).await?);
    Ok(Routes::new(&context)
        .add(Api::DEVICES, "/ders", get(devices::list).post(devices::add))
        .add(Api::DEVICES, "/ders/{id}", get(devices::show).put(devices::put).delete(devices::delete))
        .add(Api::DEVICES, "/ders/{id}/flexoffer/{duration}", post(offers::make_within))
        .add(Api::DEVICES, "/flexoffers", get(pages::list).post(offers::submit))
        .add(Api::DEVICES, "/flexoffers/{id}", get(pages::show).delete(offers::withdraw))
        .add(Api::DEVICES, "/flexoffers/{id}/{startdate}/{enddate}", post(offers::make_between))
        .add(Api::DEVICES, "/flexoffers/{id}/execute", post(schedules::execute))
        .add(Api::SCHEDULES, "/flexoffers/{id}/schedule", put(schedules::receive_one))
        .add(Api::SCHEDULES, "/schedules", put(schedules::receive_many))
        .finish(agent, ErrorForm::ProblemDocument))
}
