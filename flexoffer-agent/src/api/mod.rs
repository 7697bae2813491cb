//! The agent's routes.

mod devices;
pub mod home;
mod offers;
mod programs;
mod schedules;
mod states;
mod work;

use vme_offer_book::pages;
use vme_service::{
    Api, Routes,
    events::{PROVIDER_BACK, PROVIDER_GONE},
};

use crate::{Agent, aggregators};

/// The Arrowhead pilot's clients reach appliances under `/ders/bulbders`.
macro_rules! at_both {
    ($routes:expr, $($method:ident $path:literal $handler:path),* $(,)?) => {
        $routes$(
            .$method(Api::DEVICES, concat!("/ders", $path), $handler)
            .$method(Api::DEVICES, concat!("/ders/bulbders", $path), $handler)
        )*
    };
}

pub fn routes(agent: &Agent) -> Routes<Agent> {
    let routes = Routes::new(&agent.context).get(Api::DEVICES, "/ders", devices::list);
    at_both!(routes,
        post "" devices::add,
        get "/{id}" devices::show,
        put "/{id}" devices::put,
        delete "/{id}" devices::delete,
        get "/{id}/profile/programs" programs::list,
        post "/{id}/profile/programs" programs::add,
        delete "/{id}/profile/programs" programs::delete,
        post_or_get "/{id}/flexoffer/{duration}" work::offer_within,
    )
    .get(Api::DEVICES, "/ders/bulbders", devices::list_appliances)
    .post(Api::DEVICES, "/ders/{id}/start", work::start)
    .post(Api::DEVICES, "/ders/{id}/cancel", work::cancel)
    .put(Api::DEVICES, "/ders/{id}/status", devices::put_status)
    .get(Api::DEVICES, "/ders/{id}/readings", devices::list_readings)
    .post(Api::DEVICES, "/ders/{id}/readings", devices::add_readings)
    .get(Api::DEVICES, "/home", home::show)
    .put(Api::DEVICES, "/home", home::put)
    .get(Api::DEVICES, "/flexoffers", pages::list)
    .post(Api::DEVICES, "/flexoffers", offers::submit)
    .delete(Api::DEVICES, "/flexoffers", offers::withdraw_all)
    .get(Api::DEVICES, "/flexoffers/{id}", pages::show)
    .put(Api::DEVICES, "/flexoffers/{id}", offers::put)
    .delete(Api::DEVICES, "/flexoffers/{id}", offers::withdraw)
    .get(Api::DEVICES, "/flexoffers/{id}/elapsed", pages::elapsed)
    .post_or_get(Api::DEVICES, "/flexoffers/{id}/{startdate}/{enddate}", work::offer_between)
    .post_or_get(Api::DEVICES, "/flexoffers/{id}/execute", work::execute)
    .get(Api::PROGRESS, "/flexoffers/{id}/state", states::show)
    .put(Api::PROGRESS, "/flexoffers/{id}/state", states::put)
    .get(Api::PROGRESS, "/flexoffers/{id}/schedule", schedules::show)
    .delete(Api::PROGRESS, "/flexoffers/{id}/schedule", schedules::delete)
    .put(Api::SCHEDULES, "/flexoffers/{id}/schedule", schedules::receive_one)
    .put(Api::SCHEDULES, "/schedules", schedules::receive_many)
    .post(Api::SCHEDULES, "/reopen", schedules::reopen)
    .on_event(PROVIDER_GONE, "/providers/gone", aggregators::hear_of_providers)
    .on_event(PROVIDER_BACK, "/providers/back", aggregators::hear_of_providers)
}
