//! A client that reads Doris through SQL, so that the same tests run against the double and a real cluster.

mod double;

use std::{
    collections::BTreeMap,
    env,
    net::SocketAddr,
    sync::{Mutex, OnceLock},
};

use anyhow::{Context, Result};
pub use double::{DorisDouble, DorisRelease, DorisSettings, Fault, Load, StatementFault, inflated};
use mysql::{Conn, OptsBuilder, prelude::Queryable};
use reqwest::{Certificate, Url, blocking::Client, redirect::Policy};
use serde_json::{Value, json};

use crate::{
    Dialect, Manifest, PATIENCE, Replica, Row,
    stack::{mysql::quote, shared::lazily},
};

const URL_VARIABLE: &str = "SYNCLINE_TEST_DORIS_URL";
const QUERY_PORT_VARIABLE: &str = "SYNCLINE_TEST_DORIS_QUERY_PORT";
const USER_VARIABLE: &str = "SYNCLINE_TEST_DORIS_USER";
const PASSWORD_VARIABLE: &str = "SYNCLINE_TEST_DORIS_PASSWORD";
/// Starts the statements with which a test looks at Doris. The double neither logs, holds nor fails them, and gives them
/// floats with all their digits.
const TEST_COMMENT: &str = "/* from a test */ ";

#[derive(Clone)]
pub struct Doris {
    /// A frontend's HTTP address.
    pub url: String,
    /// The MySQL port on that host.
    pub query_port: u16,
    /// Where loads go, if the backend that the frontend names won't do.
    pub backend_url: Option<String>,
    pub user: String,
    pub password: String,
    /// Follows no redirect.
    pub http: Client,
}

impl Doris {
    /// Chooses the shared double from [`DorisSettings::FLAVOURS`].
    pub const FLAVOUR_VARIABLE: &str = "SYNCLINE_TEST_DORIS";

    /// The cluster that the environment names, or else a double that nothing makes misbehave.
    pub fn shared() -> Result<&'static Self> {
        static NAMED: OnceLock<Result<Doris>> = OnceLock::new();
        static DOUBLE: OnceLock<Result<DorisDouble>> = OnceLock::new();
        if let Ok(flavour) = env::var(Self::FLAVOUR_VARIABLE) {
            return Self::shared_as(&flavour);
        }
        let Ok(url) = env::var(URL_VARIABLE) else {
            return Ok(lazily(&DOUBLE, DorisDouble::start)?);
        };
        lazily(&NAMED, || {
            let query_port = env::var(QUERY_PORT_VARIABLE).map_or(Ok(9030), |port| port.parse())?;
            let user = env::var(USER_VARIABLE).unwrap_or_else(|_| "root".to_owned());
            Ok(Self::new(url, query_port, None)?.as_user(&user, &env::var(PASSWORD_VARIABLE).unwrap_or_default()))
        })
    }

    /// A shared double of one of [`DorisSettings::FLAVOURS`].
    pub fn shared_as(flavour: &str) -> Result<&'static Self> {
        static DOUBLES: Mutex<BTreeMap<String, &'static DorisDouble>> = Mutex::new(BTreeMap::new());
        let mut doubles = DOUBLES.lock().expect("no holder panics");
        if !doubles.contains_key(flavour) {
            let double = DorisDouble::with(DorisSettings::of_flavour(flavour)?)?;
            doubles.insert(flavour.to_owned(), Box::leak(Box::new(double)));
        }
        let double: &'static DorisDouble = doubles[flavour];
        Ok(double)
    }

    fn new(url: String, query_port: u16, ca: Option<&str>) -> Result<Self> {
        let mut http = Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE);
        if let Some(ca) = ca {
            http = http.tls_certs_only([Certificate::from_pem(ca.as_bytes())?]);
        }
        let (user, password) = (DorisDouble::USER.to_owned(), DorisDouble::PASSWORD.to_owned());
        Ok(Self { url, query_port, backend_url: None, user, password, http: http.build()? })
    }

    pub fn as_user(&self, user: &str, password: &str) -> Self {
        Self { user: user.to_owned(), password: password.to_owned(), ..self.clone() }
    }

    /// The environment that points another process's [`Self::shared`] here.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            (URL_VARIABLE, self.url.clone()),
            (QUERY_PORT_VARIABLE, self.query_port.to_string()),
            (USER_VARIABLE, self.user.clone()),
            (PASSWORD_VARIABLE, self.password.clone()),
        ]
    }

    pub fn query_address(&self) -> Result<SocketAddr> {
        let host = *Url::parse(&self.url)?.socket_addrs(|| None)?.first().context("the URL has no address")?;
        Ok(SocketAddr::new(host.ip(), self.query_port))
    }

    /// A plain connection, which the double treats as it does the sink's.
    pub fn connect(&self) -> Result<Conn> {
        let address = self.query_address()?;
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(address.ip().to_string()))
            .tcp_port(address.port())
            .read_timeout(Some(PATIENCE))
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .user(Some(&self.user))
            .pass(Some(&self.password));
        Ok(Conn::new(options)?)
    }

    /// Runs a statement whose table names include their database. Every value comes back as text, or null.
    pub fn sql(&self, statement: &str) -> Result<Vec<Row>> {
        let mut connection = self.connect()?;
        connection.query_drop(format!("{TEST_COMMENT}SYNC"))?;
        let rows: Vec<mysql::Row> = connection
            .query(format!("{TEST_COMMENT}{statement}"))
            .map_err(|error| anyhow::anyhow!("Doris refused {statement:.300}: {error}"))?;
        let named = |row: mysql::Row| {
            let (columns, values) = (row.columns(), row.unwrap().into_iter().map(mysql::from_value::<Option<String>>));
            columns.iter().zip(values).map(|(column, value)| (column.name_str().into_owned(), value.into())).collect()
        };
        Ok(rows.into_iter().map(named).collect())
    }

    pub fn table(&self, database: &str, table: &str) -> DorisTable<'_> {
        DorisTable { doris: self, name: format!("{}.{}", quote(database), quote(table)) }
    }

    /// The fields of a sink that say how to reach this cluster, but for the password.
    fn sink_fields(&self) -> Value {
        let mut fields = json!({"url": self.url, "queryPort": self.query_port, "user": self.user});
        if let Some(url) = &self.backend_url {
            fields["backendUrl"] = url.as_str().into();
        }
        fields
    }
}

impl Manifest {
    /// Adds a Doris sink whose database has the pipeline's name.
    pub fn doris_sink(self, name: &str, doris: &Doris) -> Self {
        let position = self.pipeline["spec"]["sinks"].as_array().map_or(0, Vec::len);
        let sink = json!({"name": name, "doris": {"database": self.name()}});
        self.push("/spec/sinks", sink).doris_at(position, doris)
    }

    /// Points the sink at this position to the cluster.
    pub fn doris_at(mut self, position: usize, doris: &Doris) -> Self {
        let sink = &self.pipeline["spec"]["sinks"][position];
        let own = sink["doris"]["password"]["secretKeyRef"]["name"].as_str().map(str::to_owned);
        let secret = own.unwrap_or_else(|| format!("doris-{}", sink["name"].as_str().unwrap_or_default()));
        let mut fields = doris.sink_fields();
        fields["password"] = crate::secret_ref(&secret, "password");
        for (name, value) in fields.as_object().into_iter().flatten() {
            self = self.set(&format!("/spec/sinks/{position}/doris/{name}"), value.clone());
        }
        self.secret(&secret, "password", &doris.password)
    }
}

pub struct DorisTable<'a> {
    doris: &'a Doris,
    /// Quoted, with its database.
    pub name: String,
}

impl Replica for DorisTable<'_> {
    fn describe(&self) -> String {
        format!("Doris table {}", self.name)
    }

    fn dialect(&self) -> Dialect {
        Dialect::Sql
    }

    fn count(&self) -> Result<usize> {
        let rows = self.doris.sql(&format!("SELECT COUNT(*) AS n FROM {}", self.name))?;
        Ok(rows[0]["n"].as_str().unwrap_or_default().parse()?)
    }

    fn rows(&self) -> Result<Vec<Row>> {
        self.doris.sql(&format!("SELECT * FROM {}", self.name))
    }
}
