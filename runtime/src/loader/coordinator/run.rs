//! The coordinator's thread, and the order of a pass.

use std::{sync::Arc, time::Duration};

use syncline_crds::report::Problem;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    barriers::Barriers,
    finishing::Finishing,
    follow_ups::restore_shed_rows,
    forgetting::Forgetting,
    forgotten::TargetSearches,
    held::Retries,
    leftovers::Leftovers,
    options::UnmatchedOptions,
    pass::{Pass, RETRY_AFTER},
    rebuilds::OutgoingSweeps,
    recovery::Recovery,
    removals::{Repeats, Vacancies},
    shared_scans::SharedScans,
    strays::Strays,
    targets::Fitter,
};
use crate::{
    host,
    loader::{context::LoaderContext, status::Component},
    telemetry::liveness,
};

/// The coordinator works until the guard is dropped.
pub fn start(context: Arc<LoaderContext>) -> DropGuard {
    let ended = CancellationToken::new();
    let guard = ended.clone().drop_guard();
    host::spawn("coordinator", move || {
        context.status.liveness.watch("coordinator", || serve(&context, &ended));
        context.status.set_problem(Component::Coordinator, None);
        context.status.set_waiting(Vec::new(), Vec::new());
    });
    guard
}

/// Starting takes no call of its own, so a first pass that fails is tried again like any other.
fn serve(context: &Arc<LoaderContext>, ended: &CancellationToken) {
    let (mut coordinator, mut pass) = (Coordinator::default(), Pass::new(context.clone(), ended.clone()));
    let mut failures = 0;
    while pass.wait_until_due() {
        liveness::beat();
        let problem = coordinator.run(&mut pass).err();
        if ended.is_cancelled() {
            return;
        }
        coordinator.report(&pass);
        if std::mem::take(&mut pass.failed_scans.get_mut().is_retrying) && problem.is_none() {
            continue;
        }
        failures = if problem.is_some() { failures + 1 } else { 0 };
        let is_reported = |problem: &Problem| problem.stalled || failures >= context.spec.loader.retry.report_after;
        context.status.set_problem(Component::Coordinator, problem.filter(is_reported));
        if failures > 0 {
            pass.come_back_in(Duration::ZERO);
            host::pause(ended, RETRY_AFTER);
        }
    }
}

#[derive(Default)]
struct Coordinator {
    unmatched: UnmatchedOptions,
    recovery: Recovery,
    fitter: Fitter,
    barriers: Barriers,
    strays: Strays,
    retries: Retries,
    searches: TargetSearches,
    leftovers: Leftovers,
    vacancies: Vacancies,
    repeats: Repeats,
    finishing: Finishing,
    outgoing_sweeps: OutgoingSweeps,
    forgetting: Forgetting,
    shared_scans: SharedScans,
}

impl Coordinator {
    /// A step that fails keeps none of the later ones from running.
    fn run(&mut self, pass: &mut Pass) -> Result<(), Problem> {
        pass.state.load(&pass.context)?;
        self.unmatched.update(&pass.state);
        self.fitter.begin_pass(pass)?;
        let outcomes = [
            self.recovery.run(pass, &mut self.fitter),
            self.fitter.prepare_epochs(pass),
            self.fitter.prepare_wanted(pass),
            self.barriers.run(pass),
            self.strays.run(pass),
            restore_shed_rows(pass),
            self.retries.run(pass),
            self.searches.run(pass),
            self.leftovers.run(pass),
            self.vacancies.run(pass),
            self.repeats.run(pass),
            self.fitter.inspect_again(pass),
            self.finishing.run(pass),
            self.outgoing_sweeps.run(pass),
            self.forgetting.run(pass),
            self.shared_scans.run(pass),
        ];
        outcomes.into_iter().collect()
    }

    fn report(&mut self, Pass { context, state, .. }: &Pass) {
        let approvals = self.fitter.approvals(state).chain(self.barriers.approvals());
        let approvals = approvals.chain(self.finishing.approvals(state)).chain(self.leftovers.approvals());
        let approvals = approvals.chain(self.outgoing_sweeps.approvals()).cloned().collect();
        let refusals = self.barriers.problems().chain(self.unmatched.problems()).chain(self.fitter.problems(state));
        context.status.set_waiting(approvals, refusals.cloned().collect());
    }
}
