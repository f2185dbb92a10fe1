//! The mistakes that new users make, each with what a clear message about it must name.

use anyhow::{Result, ensure};

use crate::{Kafka, Manifest, MySql, stack::network};

const WRONG_PASSWORD: &str = "not-the-s3cret";

pub struct Mistake {
    /// Right but for the one mistake.
    pub manifest: Manifest,
    must_name: Vec<String>,
}

impl Mistake {
    /// A manifest with no mistake, whose database also has a table `keyless` that it does not capture.
    pub fn none() -> Result<Manifest> {
        let database = MySql::shared()?.database()?;
        database.execute("CREATE TABLE items (id INT PRIMARY KEY); CREATE TABLE keyless (id INT NULL, UNIQUE (id))")?;
        Ok(Manifest::new(&database, Kafka::shared()?).table("items"))
    }

    fn new(manifest: Manifest, must_name: &[&str]) -> Self {
        Self { manifest, must_name: must_name.iter().map(|text| text.to_lowercase()).collect() }
    }

    pub fn wrong_password() -> Result<Self> {
        Ok(Self::new(Self::none()?.secret("shop-mysql", "password", WRONG_PASSWORD), &["password", MySql::USER]))
    }

    pub fn unreachable_broker() -> Result<Self> {
        let nobody_listens = network::free_address()?.to_string();
        Ok(Self::new(Self::none()?.kafka_at(&nobody_listens), &[&nobody_listens, "bootstrapServers"]))
    }

    pub fn misspelt_key() -> Result<Self> {
        let manifest = Self::none()?.table("keyless").set("/spec/tables/1/key", vec!["idd"]);
        Ok(Self::new(manifest, &["keyless", "no column idd"]))
    }

    pub fn pattern_without_a_match() -> Result<Self> {
        Ok(Self::new(Self::none()?.table("invoice_*"), &["invoice_*", "no table"]))
    }

    pub fn misspelt_field() -> Result<Self> {
        Ok(Self::new(Self::none()?.set("/spec/kafka/partitons", 8), &["partitons", "unknown field"]))
    }

    pub fn is_explained_by(&self, message: &str) -> bool {
        self.must_name.iter().all(|text| message.to_lowercase().contains(text))
    }

    /// Fails if the text shows a password or the marks of a crash.
    pub fn ensure_fit_to_show(text: &str) -> Result<()> {
        for unfit in [WRONG_PASSWORD, MySql::PASSWORD, "panicked", "backtrace"] {
            ensure!(!text.contains(unfit), "{unfit:?} shows in:\n{text}");
        }
        Ok(())
    }
}
