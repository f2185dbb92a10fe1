//! `cargo xtask chaos`: a seeded workload and seeded faults against the real stack, and then a verdict.

mod checker;
mod faults;
mod workload;
mod world;

use std::{
    collections::BTreeMap,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use syncline_tests::binary;

use self::{
    checker::Checker,
    faults::Fault,
    workload::Workload,
    world::{Servers, World},
};
use crate::cargo::{self, cargo};
use crate::sabotage::Sabotage;

#[derive(clap::Args)]
pub struct Options {
    /// Fixes the workload and the order of faults, though not their timing
    #[arg(long)]
    pub seed: u64,
    /// Also run the seeds that follow, so many in all
    #[arg(long, default_value_t = 1)]
    pub seeds: u64,
    /// For each seed
    #[arg(long, default_value_t = 16)]
    pub faults: usize,
    /// The source: 5.7, 8.0, 8.4, 9 or mariadb
    #[arg(long, default_value = "8.4")]
    pub server: String,
    /// Run a build that is broken on purpose, and succeed only if the checker notices
    #[arg(long)]
    pub sabotage: Option<Sabotage>,
}

pub fn run(options: &Options) -> Result<()> {
    let program = match options.sabotage {
        Some(sabotage) => sabotage.build()?,
        None => cargo::run(&mut cargo("build --bins")).and_then(|()| binary("syncline"))?,
    };
    let (mut servers, mut tally) = (Servers::start(&options.server)?, BTreeMap::new());
    for seed in options.seed..options.seed + options.seeds {
        let start = Instant::now();
        match (run_seed(&mut servers, &program, seed, options.faults, &mut tally)?, options.sabotage) {
            (Ok(summary), _) => println!("seed {seed}: {summary}, in {} s", start.elapsed().as_secs()),
            (Err(violation), None) => return Err(violation.context(format!("seed {seed}"))),
            (Err(violation), Some(sabotage)) => {
                println!("seed {seed} has caught {sabotage:?}: {violation:#}");
                return Ok(());
            }
        }
    }
    if let Some(sabotage) = options.sabotage {
        bail!("the checker has not noticed {sabotage:?}");
    }
    println!("{} faults, and no row lost, wrong or brought back: {tally:?}", tally.values().sum::<usize>());
    Ok(())
}

/// The outer error is the harness's own, and the inner one the checker's verdict.
fn run_seed(
    servers: &mut Servers,
    program: &Path,
    seed: u64,
    faults: usize,
    tally: &mut BTreeMap<Fault, usize>,
) -> Result<Result<String>> {
    let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::start(servers, program)?);
    let (workload, mut checker) = (Workload::start(world.database.clone(), random.fork()), Checker::default());
    // Every kind comes up before any comes again.
    let (mut deck, mut standing) = (Vec::new(), Vec::<Fault>::new());
    for _ in 0..faults {
        if deck.is_empty() {
            deck = Fault::ALL.to_vec();
            random.shuffle(&mut deck);
        }
        let fault = deck.pop().context("the deck has just been filled")?;
        // Half of the faults overlap the one before.
        if random.bool() || standing.len() > 1 || standing.iter().any(|earlier| earlier.excludes(fault)) {
            standing.drain(..).try_for_each(|fault| fault.heal(&mut world))?;
            thread::sleep(Duration::from_millis(random.u64(500..2500)));
        }
        eprintln!("seed {seed}: {fault:?}");
        fault.inject(&mut world, &mut random).with_context(|| format!("injecting {fault:?}"))?;
        *tally.entry(fault).or_default() += 1;
        standing.push(fault);
        thread::sleep(Duration::from_millis(random.u64(200..2000)));
        if !standing.contains(&Fault::KillBroker) {
            checker.sample(&world);
        }
        world.restart_the_dead()?;
    }
    standing.drain(..).try_for_each(|fault| fault.heal(&mut world))?;
    workload.stop();
    let verdict = checker.judge(&mut world);
    if verdict.is_err() {
        world.keep_logs()?;
    }
    Ok(verdict)
}
