//! `vme plan`

use std::path::PathBuf;

use super::{
    input::{self, Files},
    output::{self, Output},
    summary::{self, Spinner},
};
use crate::exit::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Plan {
    #[command(flatten)]
    files: Files,
    /// Where to write the schedules: a line of JSON for each offer, in the input's order
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Where to write the cost, its lower bound, overloads and congestion prices, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Plan {
    pub fn run(self) -> Result<Outcome, Failure> {
        let mut taken = self.files.paths();
        let out = Output::new(&self.out, &taken)?;
        taken.push(&self.out);
        let report_out = self.report.as_deref().map(|path| Output::new(path, &taken)).transpose()?;

        let spinner = Spinner::start("reading");
        let problem = self.files.read()?;
        let vme_planner::Plan { schedules, mut report } =
            vme_planner::plan_for(&problem.objective, &problem.offers, &problem.prices, &problem.grid, &|at| {
                spinner.show(at)
            })
            .map_err(input::refused)?;
        summary::count_left_out(&mut report, &problem.left_out);

        spinner.say("writing");
        let answer = |index: usize| output::assigned(&problem.offers[index], &schedules[index]);
        let answers = out.answers(schedules.len(), answer, &problem.left_out)?;
        let report_file = report_out.map(|out| out.json(&report)).transpose()?;
        output::publish([answers].into_iter().chain(report_file))?;
        drop(spinner);

        eprintln!("Planned {} of {} offers.", schedules.len(), report.offers);
        let outcome = summary::print(&report, &problem);
        output::leave_to_the_system((problem, schedules));
        Ok(outcome)
    }
}
