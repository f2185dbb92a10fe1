//! What a source's administrator may withhold from Syncline, sees of it, and may put in front of the server.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    thread,
};

use anyhow::{Result, ensure};
use serde_json::json;
use syncline_tests::*;

use super::fixes;

#[test]
fn a_user_with_column_grants_copies_and_follows_what_it_may_read() -> Result<()> {
    for server in [MySql::shared()?, MySql::shared_5_7()?, MySql::shared_mariadb()?] {
        follow_with_column_grants(server)?;
    }
    Ok(())
}

fn follow_with_column_grants(server: &MySql) -> Result<()> {
    let (database, user) = (server.database()?, unique("user"));
    let monitor = if server.is_mariadb()? { ", SLAVE MONITOR" } else { "" };
    database.execute(&format!(
        "CREATE TABLE users (password_hash VARCHAR(60), id INT PRIMARY KEY, secret JSON, email VARCHAR(30), token INT);
         INSERT INTO users VALUES ('hash', 1, '1', 'a', 1), ('hash', 2, NULL, 'b', 2), (NULL, 3, '3', 'c', 3);
         CREATE USER `{user}` IDENTIFIED BY '{}'; GRANT SELECT (id, email) ON users TO `{user}`;
         GRANT REPLICATION SLAVE, REPLICATION CLIENT{monitor} ON *.* TO `{user}`",
        MySql::PASSWORD
    ))?;
    let everything =
        Manifest::new(&database, Kafka::shared()?).table("users").set("/spec/sources/0/mysql/user", user.as_str());
    let excluding = |names: &[&str]| everything.clone().set("/spec/tables/0/columns", json!({"exclude": names}));
    let manifest = excluding(&["password_hash", "secret", "token"]);
    if server.is_mariadb()? {
        let output = Syncline::check(&manifest)?.output;
        ensure!(output.contains("GRANT REFERENCES ON"), "{output}");
        fixes(&output).into_iter().try_for_each(|fix| server.execute(fix))?;
    }
    Syncline::check_refuses(&everything, &["may read only some columns"])?;
    Syncline::check_refuses(&excluding(&["password_hash", "emial"]), &["emial"])?;
    let checked = Syncline::check(&manifest)?;
    ensure!(checked.code == Some(0), "{}", checked.output);

    let mut capture = Capture::copied(&database, manifest)?;
    let wait_equal = |capture: &Capture, hidden: &[&str]| {
        let table =
            hidden.iter().try_fold(SourceTable::read(&database, "users")?, |table, name| table.without(name))?;
        wait_until(PATIENCE, "the readable columns", || {
            compare_rows(&table, capture.swept_rows()?.remove("users").unwrap_or_default(), Dialect::Record)
        })
    };
    database.execute(
        "INSERT INTO users VALUES ('hash', 4, '4', 'd', 4); UPDATE users SET email = 'e', password_hash = 'hash2' WHERE id = 1;
         DELETE FROM users WHERE id = 2",
    )?;
    wait_equal(&capture, &["password_hash", "secret", "token"])?;
    assert_eq!(capture.operations("users")?, "rrrcud");

    // The reader meets these rows with the table already changed again.
    capture.reader.kill();
    database.execute(
        "ALTER TABLE users ADD pin VARCHAR(9) DEFAULT 'hash' FIRST; UPDATE users SET email = 'f' WHERE id = 3;
         ALTER TABLE users DROP secret; UPDATE users SET email = 'g' WHERE id = 4",
    )?;
    capture.reader.restart()?;
    wait_equal(&capture, &["password_hash", "pin", "token"])?;
    assert!(capture.records("users")?.iter().all(|record| !record.value.contains("hash")));

    database.execute(&format!("GRANT SELECT (pin) ON users TO `{user}`"))?;
    capture.reader.restart()?;
    wait_equal(&capture, &["password_hash", "token"])
}

#[test]
fn mariadb_shows_cascades_to_a_user_who_may_only_read() -> Result<()> {
    let database = MySql::shared_mariadb()?.database()?;
    database.execute(
        "CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1), (2), (3);
         CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE SET NULL);
         CREATE TABLE c (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES b (id) ON DELETE CASCADE);
         INSERT INTO b SELECT id, id FROM a; INSERT INTO c SELECT id FROM a",
    )?;
    let capture = Capture::all_of(&database)?;
    database.execute("DELETE FROM a WHERE id = 1; UPDATE a SET id = 9 WHERE id = 2")?;
    capture.wait_equal("c")?;
    capture.wait_equal("b")
}

#[test]
fn every_connection_names_its_pipeline() -> Result<()> {
    let server = MySql::start(MySqlOptions::default())?;
    let database = server.database()?;
    database.execute(super::TABLE)?;
    let capture = Capture::all_of(&database)?;
    let query = format!(
        "SELECT MAX(COMMAND LIKE 'Binlog Dump%'), MIN(ATTR_VALUE <=> '{}') FROM information_schema.PROCESSLIST \
         LEFT JOIN performance_schema.session_connect_attrs ON PROCESSLIST_ID = ID AND ATTR_NAME = 'pipeline' WHERE USER = '{}'",
        capture.manifest.name(),
        MySql::USER
    );
    wait_until(PATIENCE, "the binlog's connection and all others to have the attribute", || {
        let found: (bool, bool) = server.value(&query)?;
        ensure!(found == (true, true), "{found:?}");
        Ok(())
    })
}

#[test]
fn proxysql_is_refused_by_name() -> Result<()> {
    let database = MySql::shared_5_7()?.database()?;
    database.execute(super::TABLE)?;
    let manifest = Capture::manifest(&database)?.mysql_at(mock_proxysql(database.address)?);
    Syncline::check_refuses(&manifest.set("/spec/sources/0/mysql/tls", json!({"mode": "Disabled"})), &["is ProxySQL"])
        .map(drop)
}

/// Relays one connection. Like ProxySQL, it has its own answer to one query, which must be spelt just so.
fn mock_proxysql(server: SocketAddr) -> Result<SocketAddr> {
    const ASKED: &[u8; 32] = b"select @@version_comment limit 1";
    const ANSWERED: &[u8; 32] = b"select '(ProxySQL)'             ";
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        let (mut client, mut server) = (listener.accept()?.0, TcpStream::connect(server)?);
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut answers, &mut back));
        let mut header = [0; 4];
        while client.read_exact(&mut header).is_ok() {
            let mut packet = vec![0; u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize];
            client.read_exact(&mut packet)?;
            if packet.get(1..) == Some(ASKED) {
                packet[1..].copy_from_slice(ANSWERED);
            }
            server.write_all(&[&header, &packet[..]].concat())?;
        }
        server.shutdown(Shutdown::Both)
    });
    Ok(address)
}
