//! The engine on a data folder, with a count of what AWS would bill.

use std::path::Path;
use std::sync::Arc;

use erpsync_core::platform::SystemClock;
use erpsync_core::store::Db;
use erpsync_engine::{Engine, LocalWorkers, Meter, Platform, ReadSizes};
use erpsync_local::DataFolder;
use erpsync_systems::Registry;

use crate::Result;

pub(crate) fn open(folder: &Path) -> Result<(Arc<Engine>, LocalWorkers, Meter)> {
    let DataFolder { store, objects, secrets } = DataFolder::open(&folder.join(".erpsync"))?;
    let ((queue, workers), clock, meter) = (LocalWorkers::new(), Arc::new(SystemClock), Meter::default());
    let store = meter.store(store);
    let connectors = Registry::new(secrets.clone(), clock.clone(), Db::new(store.clone(), fastrand::u64(..)));
    let engine = Arc::new(Engine::new(Platform {
        store,
        objects: meter.objects(objects),
        queue: meter.queue(Arc::new(queue)),
        connectors: Arc::new(connectors),
        secrets,
        clock,
        notices: None,
        systems: erpsync_systems::SYSTEMS,
        seed: fastrand::u64(..),
        sizes: ReadSizes::default(),
        expiring: erpsync_api::EXPIRING.into(),
    }));
    Ok((engine, workers, meter))
}
