//! SQL over the frontends' MySQL port, on a few connections that are kept open.
//!
//! A follower learns of loads and DDL a moment after the master, and behind a Service any connection may be to one.
//! So `SYNC` goes before each statement. It also finds a connection that has died, while nothing is in doubt yet.

use std::{collections::BTreeMap, time::Duration};

use mysql_async::{
    ClientIdentity, Conn, DriverError, Error, IoError, OptsBuilder, Row, SslOpts, Value, prelude::Queryable,
};
use openssl::{error::ErrorStack, pkcs12::Pkcs12, pkey::PKey, stack::Stack, x509::X509};
use syncline_crds::{
    Tls,
    report::{Problem, Reason},
};
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    refusal::{login_refused, refusal},
    server::Server,
};
use crate::{
    config::Config,
    sink::{
        Failure,
        http::{Endpoints, Protocol, greeting},
    },
    telemetry::Shared,
};

const USUAL_PORT: u16 = 9030;
const MOST_CONNECTIONS: usize = 4;
/// For each step before a statement. A frontend that takes longer is left for the next.
const READY_WITHIN: Duration = Duration::from_secs(5);
const ACCESS_DENIED: u16 = 1045;

/// A row of a result: the text of each column that is not NULL.
pub type SqlRow = BTreeMap<String, String>;

pub struct QueryPort {
    /// Only their hosts count.
    frontends: Endpoints,
    port: u16,
    user: String,
    options: OptsBuilder,
    timeout: Duration,
    slots: Semaphore,
    idle: Shared<Vec<Connection>>,
    /// As the last new connection found it.
    server: Shared<Option<Server>>,
}

struct Connection {
    frontend: Url,
    conn: Conn,
}

#[derive(Clone, Copy)]
enum Probe {
    Sync,
    /// Unlike a statement, it leaves no line in the audit log.
    Ping,
}

/// Why a frontend did not do what it was asked.
enum Fault {
    Driver(Error),
    Silence,
    Unsupported(Problem),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Driver(error)
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
    Ok(timeout(limit, call).await.map_err(|_| Fault::Silence)??)
}

impl QueryPort {
    pub fn new(config: &Config, sink: &syncline_crds::Sink, spec: &syncline_crds::Doris) -> Result<Self, Problem> {
        let frontends = match &spec.query_host {
            Some(host) => Endpoints::new(&sink.name, &format!("mysql://{host}"), &[])?,
            None => Endpoints::new(&sink.name, &spec.url, &spec.fallback_urls)?,
        };
        let (port, is_https) = (spec.query_port.unwrap_or(USUAL_PORT), spec.url.starts_with("https"));
        let uses_tls = spec.query_tls.unwrap_or(is_https);
        let options = OptsBuilder::default()
            .tcp_port(port)
            .user(Some(&spec.user))
            .pass(spec.password.as_ref().map(|password| config.password(password)).transpose()?)
            .ssl_opts(uses_tls.then(|| tls_options(config, &sink.name, &spec.tls)).transpose()?)
            // LDAP needs the password itself, which each load over plain HTTP carries anyway.
            .enable_cleartext_plugin(uses_tls || !is_https)
            // With these three the driver reads no variables. Doris has no @@socket.
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(28_800));
        Ok(Self {
            frontends,
            port,
            user: spec.user.clone(),
            options,
            timeout: sink.loader.retry.request_timeout.0,
            slots: Semaphore::new(MOST_CONNECTIONS),
            idle: Shared::default(),
            server: Shared::default(),
        })
    }

    pub async fn ping(&self) -> Result<(), Problem> {
        let _slot = self.slots.acquire().await;
        let connection = self.ready(Probe::Ping).await?;
        self.idle.lock().push(connection);
        Ok(())
    }

    pub async fn server(&self) -> Result<Server, Problem> {
        loop {
            if let Some(server) = *self.server.lock() {
                return Ok(server);
            }
            self.ping().await?;
        }
    }

    /// So that a mistake in a fallback shows before that is needed.
    pub async fn check_hosts(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for frontend in Vec::from_iter(self.frontends.in_turn().skip(1)) {
            if let Err(fault) = self.connect(frontend, Probe::Ping).await {
                problems.push(self.explain_connecting(frontend, fault).await);
            }
        }
        problems
    }

    /// Runs the statement once, and hands over its rows as they arrive. An error may quote the statement.
    pub async fn run(&self, statement: &str, mut take: impl FnMut(SqlRow) + Send) -> Result<(), Failure> {
        let _slot = self.slots.acquire().await;
        let mut connection = self.ready(Probe::Sync).await?;
        let read = async {
            let mut result = connection.conn.query_iter(statement).await?;
            while let Some(row) = result.next().await? {
                take(named(row));
            }
            result.drop_result().await
        };
        let outcome = match within(self.timeout, read).await {
            Ok(()) => Ok(()),
            Err(Fault::Driver(Error::Server(error))) => Err(refusal(&error.message)),
            Err(fault) => return Err(self.explain(&connection.frontend, fault).into()),
        };
        self.idle.lock().push(connection);
        outcome
    }

    async fn ready(&self, probe: Probe) -> Result<Connection, Problem> {
        let kept = self.idle.lock().pop();
        if let Some(mut connection) = kept {
            match connection.probe(probe).await {
                Ok(()) => return Ok(connection),
                Err(Fault::Silence) => self.frontends.failed(&connection.frontend),
                Err(_) => {}
            }
            self.idle.lock().clear();
        }
        let mut problems = Vec::new();
        for frontend in Vec::from_iter(self.frontends.in_turn()) {
            match self.connect(frontend, probe).await {
                Ok(connection) => return Ok(connection),
                Err(fault) => problems.push(self.explain_connecting(frontend, fault).await),
            }
            self.frontends.failed(frontend);
        }
        // The same one whichever was tried first. A mistake of ours explains more than one frontend's outage.
        let telling = problems.into_iter().min_by_key(|problem| (!problem.stalled, problem.message.clone()));
        Err(telling.expect("there is a frontend"))
    }

    async fn connect(&self, frontend: &Url, probe: Probe) -> Result<Connection, Fault> {
        let options = self.options.clone().ip_or_hostname(host(frontend).trim_matches(['[', ']']));
        let mut conn = within(READY_WITHIN, Conn::new(options)).await?;
        let server = identify(&mut conn, &self.address(frontend)).await?;
        // Doris goes on with a statement whose client has left. And a global sql_mode could turn off our escapes.
        let seconds = self.timeout.as_secs().max(1);
        let settings = format!("SET query_timeout = {seconds}, insert_timeout = {seconds}, sql_mode = ''");
        within(READY_WITHIN, conn.query_drop(settings)).await?;
        let mut connection = Connection { frontend: frontend.clone(), conn };
        connection.probe(probe).await?;
        *self.server.lock() = Some(server);
        Ok(connection)
    }

    fn address(&self, frontend: &Url) -> String {
        format!("{}:{}", host(frontend), self.port)
    }

    async fn explain_connecting(&self, frontend: &Url, fault: Fault) -> Problem {
        let problem = self.explain(frontend, fault);
        if problem.reason != Reason::SinkUnreachable {
            return problem;
        }
        let address = self.address(frontend);
        let Some(spoken) = greeting(host(frontend), self.port).await.filter(|spoken| *spoken != Protocol::MySql) else {
            let fix = "Check the server, and that the sink's queryPort is a frontend's MySQL port and open to this pod";
            return Problem { message: format!("{}. {fix}", problem.message), ..problem };
        };
        let message = format!(
            "Doris at {address} speaks {spoken}, not the MySQL protocol. Set the sink's queryPort to a frontend's \
             query_port, which is usually {USUAL_PORT}"
        );
        Problem { message, stalled: true, ..problem }
    }

    fn explain(&self, frontend: &Url, fault: Fault) -> Problem {
        let address = self.address(frontend);
        let (reason, message) = match fault {
            Fault::Unsupported(problem) => return problem,
            Fault::Driver(Error::Server(error)) if error.code == ACCESS_DENIED => {
                return login_refused(&address, &self.user);
            }
            Fault::Driver(Error::Server(error)) => {
                (Reason::SinkFailing, format!("Doris at {address} answered: {:.400}", error.message))
            }
            Fault::Driver(Error::Driver(DriverError::NoClientSslFlagFromServer)) => (
                Reason::SinkTls,
                format!(
                    "Doris at {address} offers no TLS for SQL. Set enable_ssl in its fe.conf, or set the sink's \
                     queryTls to false to send SQL unencrypted"
                ),
            ),
            Fault::Driver(Error::Driver(DriverError::CleartextPluginDisabled)) => (
                Reason::SinkTls,
                format!(
                    "Doris at {address} asks for the password itself, as for LDAP. Set the sink's queryTls to true"
                ),
            ),
            Fault::Driver(Error::Io(IoError::Tls(cause))) => (
                Reason::SinkTls,
                format!("TLS to Doris at {address} failed: {cause}. Check the sink's tls.ca and queryTls"),
            ),
            Fault::Driver(Error::Io(IoError::Io(cause))) => {
                (Reason::SinkUnreachable, format!("Doris at {address} is unreachable for SQL: {cause}"))
            }
            // The driver's own text may quote a packet, and so a row.
            Fault::Driver(_) => (Reason::SinkUnreachable, format!("the SQL connection to Doris at {address} broke")),
            Fault::Silence => (Reason::SinkUnreachable, format!("Doris at {address} did not answer SQL in time")),
        };
        Problem::new(reason, message)
    }
}

impl Connection {
    async fn probe(&mut self, probe: Probe) -> Result<(), Fault> {
        match probe {
            Probe::Sync => within(READY_WITHIN, self.conn.query_drop("SYNC")).await,
            Probe::Ping => within(READY_WITHIN, self.conn.ping()).await,
        }
    }
}

async fn identify(conn: &mut Conn, address: &str) -> Result<Server, Fault> {
    let row: Option<Row> = within(READY_WITHIN, conn.query_first("SELECT @@version_comment")).await?;
    let comment = row.and_then(|row| named(row).into_values().next()).unwrap_or_default();
    if let Some(server) = Server::parse(&comment) {
        return server.supported(address).map_err(Fault::Unsupported);
    }
    // The comment of StarRocks is a bare version, and only it has this function.
    let message = match within(READY_WITHIN, conn.query_drop("SELECT current_version()")).await {
        Ok(()) => format!(
            "{address} is StarRocks ({comment:.80}), which Syncline does not support: its deletes have no version, so \
             a late write could undo one. Use Doris 2.1 or later"
        ),
        Err(_) => format!("{address} is not Doris, but \"{comment:.80}\". Check the sink's url and queryPort"),
    };
    Err(Fault::Unsupported(Problem::new(Reason::UnsupportedServer, message)))
}

fn host(frontend: &Url) -> &str {
    frontend.host_str().unwrap_or_default()
}

fn named(row: Row) -> SqlRow {
    let cell = |(column, value): (&mysql_async::Column, Value)| {
        let Value::Bytes(bytes) = value else { return None };
        Some((column.name_str().into_owned(), String::from_utf8_lossy(&bytes).into_owned()))
    };
    row.columns().iter().zip(row.unwrap()).filter_map(cell).collect()
}

fn tls_options(config: &Config, sink: &str, tls: &Tls) -> Result<SslOpts, Problem> {
    let mut options = SslOpts::default();
    if let Some(ca) = &tls.ca {
        let bundle = config.secret(ca)?.as_bytes().to_vec();
        options = options.with_root_certs(vec![bundle.into()]).with_disable_built_in_roots(true);
    }
    if let (Some(cert), Some(key)) = (&tls.cert, &tls.key) {
        let archive = pkcs12(config.secret(cert)?, config.secret(key)?).map_err(|_| {
            Problem::new(
                Reason::SinkTls,
                format!("the tls.cert or tls.key of sink {sink} can't be used. Give it in PEM"),
            )
        })?;
        options = options.with_client_identity(Some(ClientIdentity::new(archive.into())));
    }
    Ok(options)
}

/// The driver takes a client's certificate in no other form.
fn pkcs12(chain: &str, key: &str) -> Result<Vec<u8>, ErrorStack> {
    let (own, mut issuers) = (X509::from_pem(chain.as_bytes())?, Stack::new()?);
    X509::stack_from_pem(chain.as_bytes())?.into_iter().skip(1).try_for_each(|issuer| issuers.push(issuer))?;
    let key = PKey::private_key_from_pem_passphrase(key.as_bytes(), b"")?;
    Pkcs12::builder().pkey(&key).cert(&own).ca(issuers).build2("")?.to_der()
}
