//! `examples/shop.yaml` over the tables of `examples/shop.sql`.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::manifest::Manifest;
use crate::{Database, Kafka, stack::install::repository};

pub struct Shop {
    pub database: Database,
}

impl Shop {
    pub const ITEMS_PER_ORDER: u64 = 5;
    pub const USERS: u64 = 100;
    pub const PRODUCTS: u64 = 50;

    /// With the example's own few rows.
    pub fn create(database: Database) -> Result<Self> {
        database.execute(&fs::read_to_string(repository().join("examples/shop.sql"))?)?;
        Ok(Self { database })
    }

    /// Replaces the rows with orders from 1 up, which the binlog does not show. Order `n` has the items from `5n` up.
    pub fn fill(&self, orders: u64) -> Result<()> {
        let (users, products, each) = (Self::USERS, Self::PRODUCTS, Self::ITEMS_PER_ORDER);
        let up_to = |last: u64| {
            format!("WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})")
        };
        self.database.execute(&format!(
            "SET sql_log_bin = 0, cte_max_recursion_depth = 100000000;
            DELETE FROM t_user; DELETE FROM t_product;
            INSERT INTO t_user {} SELECT n, CONCAT('Buyer ', n) FROM numbers;
            INSERT INTO t_product {} SELECT n, CONCAT('Product ', n) FROM numbers;
            INSERT INTO t_order {} SELECT n, 1 + n % {users}, 1 + n % 3, n % 2, n % 8,
                JSON_OBJECT('color', ELT(1 + n % 3, 'red', 'green', 'blue'), 'size', n % 7),
                POINT(n % 360 - 179.5, n % 180 - 89.5), '2026-01-01' + INTERVAL n MINUTE FROM numbers;
            INSERT INTO t_item {} SELECT n + {each} - 1, (n + {each} - 1) DIV {each}, 1 + n % {products},
                CONCAT('SKU-', n % 9973), 1 + n % 4, n % 10000 / 100 FROM numbers;
            ANALYZE TABLE t_order, t_item",
            up_to(users),
            up_to(products),
            up_to(orders),
            up_to(orders * each),
        ))
    }

    /// The pipeline, its topic and its target have the database's name. The sinks' addresses are still the example's.
    pub fn manifest(&self, kafka: &Kafka) -> Result<Manifest> {
        let manifest = Manifest::example("shop.yaml", &self.database, kafka)?.named_after_database();
        let tables = manifest.pipeline["spec"]["tables"].to_string();
        let tables: Value = serde_json::from_str(&tables.replace("\"shop.", &format!("\"{}.", self.database.name)))?;
        Ok(manifest.set("/spec/tables", tables))
    }
}
