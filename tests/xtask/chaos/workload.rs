//! Two tables under seeded writes. `ledger` keeps its definition, and each write raises its row's `step`. `shifting` is
//! altered and truncated.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use fastrand::Rng;
use syncline_tests::Database;

pub fn schema() -> String {
    let rows = Vec::from_iter((1..=2000).map(|id| format!("({id}, 0, MD5({id}))"))).join(", ");
    format!(
        "CREATE TABLE ledger (id INT PRIMARY KEY, step BIGINT NOT NULL, note VARCHAR(40)); INSERT INTO ledger VALUES {rows};
         CREATE TABLE shifting LIKE ledger; INSERT INTO shifting SELECT * FROM ledger WHERE id <= 300"
    )
}

pub struct Workload(mpsc::Sender<()>, JoinHandle<()>);

impl Workload {
    pub fn start(database: Arc<Mutex<Database>>, mut random: Rng) -> Self {
        let (running, stopped) = mpsc::channel();
        let write = move || {
            let mut step = 0;
            while stopped.recv_timeout(Duration::from_millis(15)) == Err(mpsc::RecvTimeoutError::Timeout) {
                // A statement fails while MySQL is down, or when its key is taken. MySQL itself says what came of it.
                let _ = database.lock().expect("no holder panics").execute(&transaction(&mut random, &mut step));
            }
        };
        Self(running, thread::spawn(write))
    }

    pub fn stop(self) {
        drop(self.0);
        self.1.join().expect("the workload does not panic");
    }
}

fn transaction(random: &mut Rng, step: &mut u64) -> String {
    match random.u32(..900) {
        0 => "TRUNCATE shifting".into(),
        1 => format!("ALTER TABLE shifting ADD c{step} INT NOT NULL DEFAULT {step}"),
        2 => "ALTER TABLE shifting MODIFY note VARCHAR(80)".into(),
        3 => "ALTER TABLE shifting ADD passing INT".into(),
        4 => "ALTER TABLE shifting DROP passing".into(),
        outcome => {
            let statements: String = (0..random.usize(1..5)).map(|_| statement(random, step)).collect();
            format!("BEGIN; {statements}{}", if outcome % 20 == 0 { "ROLLBACK" } else { "COMMIT" })
        }
    }
}

fn statement(random: &mut Rng, step: &mut u64) -> String {
    *step += 1;
    let (table, keys) = if random.u8(..4) == 0 { ("shifting", 400) } else { ("ledger", 2200) };
    // Half of the writes go to a few hot rows.
    let mut key = || if random.bool() { random.u32(1..20) } else { random.u32(1..keys) };
    let (id, other) = (key(), key());
    match random.u8(..10) {
        0..3 => format!("INSERT IGNORE INTO {table} (id, step, note) VALUES ({id}, {step}, '新 {step}'); "),
        3..7 => format!(
            "UPDATE {table} SET step = {step}, note = NULLIF({}, 0) WHERE id BETWEEN {id} AND {id} + 3; ",
            *step % 3
        ),
        7..9 => format!("DELETE FROM {table} WHERE id = {id}; "),
        _ => format!("UPDATE IGNORE {table} SET id = {other}, step = {step} WHERE id = {id}; "),
    }
}
