//! What a seed decides of the two systems, and the configuration that goes with it.

use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_core::config::Side;
use erpsync_engine::ConfigFile;
use fastrand::Rng;

use crate::plan::{OVERLAP, Plan, SETTLE, pick};

pub(super) const ERP: usize = 0;
pub(super) const SHOP: usize = 1;
/// By the system that it reads.
pub(super) const ROUTES: [&str; 2] = ["to_shop", "to_erp"];

#[derive(Clone, Copy, Debug)]
pub struct PairPlan {
    pub(super) systems: [SystemPlan; 2],
    /// The `conflicts` of `to_shop`.
    pub(super) winner: Option<Side>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SystemPlan {
    pub has_etags: bool,
    pub has_timestamps: bool,
    /// Whether its source has a `get`, and whether a record answers at the address that it is written to.
    pub reads_by_key: bool,
    pub answers_at_id: bool,
    pub upserts: bool,
    pub finds: bool,
    pub takes_partial_updates: bool,
}

impl SystemPlan {
    fn new(rng: &mut Rng) -> Self {
        let (upserts, answers_at_id) = (rng.u8(..3) == 0, rng.u8(..4) > 0);
        Self {
            has_etags: answers_at_id && rng.bool(),
            has_timestamps: rng.bool(),
            reads_by_key: rng.bool(),
            finds: !upserts && rng.u8(..4) > 0,
            takes_partial_updates: !upserts && rng.bool(),
            answers_at_id,
            upserts,
        }
    }

    fn source(self, connection: &str) -> String {
        let since = if self.has_timestamps { "?since=${since}" } else { "" };
        let mut keys = format!("connection: {connection}, key: id, max_deletes: 100%, list: 'GET /customers{since}'");
        if self.has_timestamps {
            keys += &format!(", changed: changed, overlap: {}s", OVERLAP.as_secs());
        }
        keys + if self.reads_by_key { ", get: 'GET /customers/${key}'" } else { "" }
    }

    fn target(self, connection: &str, reference: &str) -> String {
        let mut keys = format!("connection: {connection}, delete: 'DELETE /customers/${{id}}'");
        if self.finds {
            keys += &format!(", find: 'GET /customers?ref=${{payload.{reference}}}'");
        }
        keys + match self.upserts {
            true => ", upsert: 'PUT /customers/${id}'",
            false => ", create: 'POST /customers', update: 'PUT /customers/${id}'",
        }
    }
}

impl PairPlan {
    /// The faults and sizes are those of the ordinary seed.
    pub(super) fn of_seed(seed: u64) -> Plan {
        let (rng, usual) = (&mut Rng::with_seed(seed.rotate_left(17)), Plan::of_seed(seed));
        let winner = pick(rng, &[None, None, None, Some(Side::Source), Some(Side::Target)]);
        Plan {
            pair: Some(Self { systems: [SystemPlan::new(rng), SystemPlan::new(rng)], winner }),
            routes: Vec::new(),
            chaos: Duration::from_secs(rng.u64(60..240)),
            sizes: usual.sizes,
            longest_request: Duration::from_millis(pick(rng, &[40, 600])),
            rates: usual.rates,
            seed,
            ..Plan::plain(0)
        }
    }

    /// The mappings rename and nest fields. The name does not come back as it went, and only the ERP has numbers.
    pub(crate) fn config(self) -> ConfigFile {
        let ([erp, shop], settle) = (self.systems, SETTLE.as_secs());
        let rule =
            self.winner.map_or("", |side| if side == Side::Source { "conflicts: source" } else { "conflicts: target" });
        let text = format!(
            r#"version: 1
connections:
  erp: {{type: rest, url: "https://erp.example.com", settle: {settle}s}}
  shop: {{type: rest, url: "https://shop.example.com", settle: {settle}s}}
routes:
  to_shop:
    source: {{{}}}
    map: {{ref: "${{Ref}}", name: "${{upper(Name)}}", address: {{city: "${{City}}", zip: "${{Zip}}"}}, number: "${{Number}}"}}
    target: {{{}}}
    {rule}
  to_erp:
    source: {{{}}}
    map: {{Ref: "${{ref}}", Name: "${{name}}", City: "${{address.city}}", Zip: "${{address.zip}}"}}
    target: {{{}}}
"#,
            erp.source("erp"),
            shop.target("shop", "ref"),
            shop.source("shop"),
            erp.target("erp", "Ref"),
        );
        ConfigFile { name: "erpsync.yaml".into(), text, files: BTreeMap::new() }
    }
}
