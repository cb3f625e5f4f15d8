//! Ends slices early, in a process that has to stop.

use std::time::Duration;

use crate::Engine;

/// How long a step under way gets. One that is given up is repeated, as after a crash.
const STEP_GRACE: Duration = Duration::from_secs(3);

impl Engine {
    /// From now on every slice is out of time, so it saves its place and releases its lease.
    pub(super) fn wind_down(&self) {
        self.winding_down.send_replace(true);
    }

    pub(super) fn is_winding_down(&self) -> bool {
        *self.winding_down.borrow()
    }

    /// Ends when steps under way have had their time.
    pub(super) async fn wound_down(&self) {
        // This cannot fail, since the engine holds the sender.
        let _ = self.winding_down.subscribe().wait_for(|winding_down| *winding_down).await;
        tokio::time::sleep(STEP_GRACE).await;
    }
}
