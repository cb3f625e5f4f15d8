//! The twin's settings.

use std::time::Duration;

/// How [`ExactOnline`](super::ExactOnline) behaves. The defaults are the documented values.
#[derive(Clone, Debug)]
pub struct ExactOptions {
    /// The app's registered redirect URL. Without one, any https or loopback address may ask for consent.
    pub redirect_uri: Option<String>,
    /// An access token's life, in whole seconds. A refresh is refused for the first 95% of it.
    pub token_life: Duration,
    pub token_calls_a_day: usize,
    /// Of `crm`, `financial`, `logistics`, `sales` and `administration`, which `sync/Deleted` needs.
    pub missing_scopes: Vec<&'static str>,
    /// What `current/Me` reports, which need not be a consented division. The lowest code if `None`.
    pub current_division: Option<u32>,
    /// Refuses `system/Divisions` below a division that the user cannot open.
    pub checks_division_in_listing: bool,
    pub ordinary_page: usize,
    pub bulk_page: usize,
    pub sync_page: usize,
    pub sync_order: ExactSyncOrder,
    pub calls_a_minute: usize,
    pub calls_a_day: usize,
    /// This many errors on one endpoint of a division within an hour block it.
    pub errors_an_hour: usize,
    /// What is answered from 04:00 to 04:30, Central European time. Off at first.
    pub maintenance: Option<ExactMaintenance>,
    /// Removes a subscription whose callback does not answer the validation post with 200.
    pub drops_unvalidated: bool,
}

impl Default for ExactOptions {
    fn default() -> Self {
        Self {
            redirect_uri: None,
            token_life: Duration::from_secs(600),
            token_calls_a_day: 200,
            missing_scopes: Vec::new(),
            current_division: None,
            checks_division_in_listing: false,
            ordinary_page: 60,
            bulk_page: 1000,
            sync_page: 1000,
            sync_order: ExactSyncOrder::Ascending,
            calls_a_minute: 60,
            calls_a_day: 5000,
            errors_an_hour: 10,
            maintenance: None,
            drops_unvalidated: true,
        }
    }
}

/// The order of a sync feed by `Timestamp`, which Exact does not promise. Only `Ascending` obeys `$orderby`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExactSyncOrder {
    Ascending,
    /// The pages ascend, and the rows of each descend.
    ReversedPages,
    /// The first page has the highest values.
    Descending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExactMaintenance {
    /// 503.
    Unavailable,
    /// 200 with a web page.
    Html,
    /// A list breaks off halfway with an error object in place of a row. Other calls get 503.
    ErrorAmidData,
}
