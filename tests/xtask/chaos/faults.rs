//! What can go wrong, and how each ends.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use syncline_tests::{Fault as DorisFault, Proxy, StatementFault, wait_until};

use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillReader,
    PauseReader,
    SecondReader,
    KillLoader,
    PauseLoader,
    /// A loader sleeps with a request under way until its partitions have moved and Doris has forgotten the deletes.
    PauseLoaderPastDeletes,
    Rescale,
    KillBroker,
    RestartMySql,
    FailOver,
    CutConnections,
    BlackHoleMySql,
    BlackHoleSink,
    SinkFailsBefore,
    SinkFailsAfter,
}

use Fault::*;

impl Fault {
    pub const ALL: [Self; 15] = [
        KillReader,
        PauseReader,
        SecondReader,
        KillLoader,
        PauseLoader,
        PauseLoaderPastDeletes,
        Rescale,
        KillBroker,
        RestartMySql,
        FailOver,
        CutConnections,
        BlackHoleMySql,
        BlackHoleSink,
        SinkFailsBefore,
        SinkFailsAfter,
    ];

    /// Two brokers down would be an outage, and a paused process can't be asked to stop.
    pub fn excludes(self, next: Self) -> bool {
        self == next || matches!((self, next), (PauseLoader, Rescale) | (_, PauseLoaderPastDeletes))
    }

    pub fn inject(self, world: &mut World, random: &mut Rng) -> Result<()> {
        let (sink, pick) = (random.usize(..world.sinks.len()), random.usize(..600));
        let loader = pick % world.sinks[sink].loaders.len();
        match self {
            KillReader => world.readers[0].restart()?,
            PauseReader => world.readers[0].freeze()?,
            SecondReader => world.add_reader()?,
            KillLoader => world.sinks[sink].loaders[loader].restart()?,
            PauseLoader => world.sinks[sink].loaders[loader].freeze()?,
            PauseLoaderPastDeletes => pause_past_deletes(world)?,
            Rescale if world.sinks[sink].loaders.len() == 1 => (0..2).try_for_each(|_| world.add_loader(sink))?,
            Rescale => {
                let mut leaving = world.sinks[sink].loaders.remove(loader);
                leaving.daemon.terminate()?;
                world.old_logs += &leaving.log();
            }
            KillBroker => world.servers.kafka.broker(pick % 3)?.kill(),
            RestartMySql => {
                world.servers.primary.restart()?;
                world.servers.tell_replica("STOP REPLICA; START REPLICA")?;
            }
            FailOver => fail_over(world)?,
            CutConnections => {
                world.sinks.iter().map(|sink| &sink.network).chain([&world.mysql_network]).for_each(Proxy::cut);
                world.doris.cut_sql_connections();
            }
            BlackHoleMySql => world.mysql_network.black_hole(true),
            BlackHoleSink => world.sinks[sink].network.black_hole(true),
            SinkFailsBefore => {
                let faults = [
                    DorisFault::Disconnect,
                    DorisFault::Http(503),
                    DorisFault::TOO_MANY_VERSIONS,
                    DorisFault::OUT_OF_MEMORY,
                ];
                world.doris.fail_always(Some(faults[pick % faults.len()].clone()));
            }
            SinkFailsAfter => {
                let faults =
                    [DorisFault::DisconnectAfterCommit, DorisFault::FailAfterCommit, DorisFault::PublishTimeout];
                faults.into_iter().cycle().take(9).for_each(|fault| world.doris.fail_next(fault));
                for statement in ["ALTER TABLE", "DELETE FROM"] {
                    world.doris.fail_next_statement(statement, StatementFault::DisconnectAfter);
                }
            }
        }
        Ok(())
    }

    pub fn heal(self, world: &mut World) -> Result<()> {
        match self {
            PauseReader | PauseLoader | PauseLoaderPastDeletes => {
                world.processes().for_each(|process| drop(process.thaw()))
            }
            SecondReader => world.old_logs += &world.readers.remove(0).log(),
            KillBroker => {
                for id in 0..3 {
                    if world.servers.kafka.broker(id)?.exit_status()?.is_some() {
                        world.servers.kafka.restart(id)?;
                    }
                }
            }
            BlackHoleMySql => world.mysql_network.black_hole(false),
            BlackHoleSink => world.sinks.iter().for_each(|sink| sink.network.black_hole(false)),
            SinkFailsBefore => world.doris.fail_always(None),
            _ => {}
        }
        Ok(())
    }
}

fn pause_past_deletes(world: &mut World) -> Result<()> {
    if world.sinks[0].loaders.len() == 1 {
        world.add_loader(0)?;
    }
    let (sleeper, others) = world.sinks[0].loaders.split_first().expect("there are two");
    sleeper.wait_for("a partition", |reports| reports.loaders[0].partitions.first().copied())?;
    // Its requests fail, so it falls asleep holding rows that it will send again.
    world.doris.fail_always(Some(DorisFault::Disconnect));
    world.database.lock().expect("no holder panics").execute("UPDATE ledger SET note = UUID() WHERE id % 100 = 50")?;
    std::thread::sleep(Duration::from_secs(1));
    sleeper.freeze()?;
    world.doris.fail_always(None);
    world.database.lock().expect("no holder panics").execute("DELETE FROM ledger WHERE id % 100 = 50")?;
    wait_until(syncline_tests::PATIENCE, "the others to take its partitions", || {
        let owned =
            others.iter().map(|other| Ok(other.reports()?.loaders[0].partitions.len())).sum::<Result<usize>>()?;
        ensure!(owned == 4, "they have {owned}");
        Ok(())
    })?;
    std::thread::sleep(Duration::from_secs(1));
    world.doris.compact();
    Ok(())
}

/// As a semi-synchronous pair does: the replica has every commit, and the old primary comes back as its replica.
fn fail_over(world: &mut World) -> Result<()> {
    let (mut database, servers) = (world.database.lock().expect("no holder panics"), &mut *world.servers);
    servers.replica.catch_up_with(&servers.primary)?;
    servers.primary.daemon()?.kill();
    servers.tell_replica("STOP REPLICA; RESET REPLICA ALL")?;
    std::mem::swap(&mut servers.primary, &mut servers.replica);
    world.mysql_network.retarget(servers.primary.address);
    *database = database.on(&servers.primary);
    drop(database);
    servers.replica.restart()?;
    if servers.replica.is_mariadb()? {
        servers.replica.execute("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")?;
    }
    servers.replica.follow(&servers.primary)
}
