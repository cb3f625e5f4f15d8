//! The target gets another address, and a person says whether the same shop stands behind it.

use erpsync_engine::{KeepLinks, ResetLinks};

use super::Simulation;
use crate::faults::CoveragePoint;
use crate::world::lock;

impl Simulation {
    /// An earlier change of address is decided first.
    pub async fn change_address(&self, is_same_shop: bool) {
        self.decide_on_address().await;
        self.world.log(format_args!("operator changes the address; the same shop: {is_same_shop}"));
        self.world.setup().add_address(is_same_shop);
        let edition = self.world.setup().edition;
        self.apply(edition).await;
        *lock(&self.undecided) = Some(is_same_shop);
    }

    /// Says `link keep` or `link reset` for each route, whichever is true.
    pub async fn decide_on_address(&self) {
        let Some(is_same_shop) = lock(&self.undecided).take() else { return };
        for route in self.world.plan.routes.iter().filter(|route| route.target.is_some()) {
            self.world.log(format_args!("operator decides on {}; the same shop: {is_same_shop}", route.name));
            let (engine, mut after) = (&self.operator.engine, None::<String>);
            loop {
                let relinked = if is_same_shop {
                    engine.keep_links(route.name, &KeepLinks::default(), after.as_deref()).await
                } else {
                    engine.reset_links(route.name, &ResetLinks::default(), after.as_deref()).await
                };
                let relinked = relinked.expect("the operator meets no faults");
                if relinked.partitions > 0 {
                    self.world.cover(if is_same_shop { CoveragePoint::LinksKept } else { CoveragePoint::LinksReset });
                }
                after = relinked.next;
                if after.is_none() {
                    break;
                }
            }
        }
    }
}
