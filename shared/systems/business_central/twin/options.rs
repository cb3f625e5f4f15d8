//! The twin's settings.

use std::time::Duration;

/// The set-up and the limits of a [`BusinessCentral`](super::BusinessCentral). Limits start at those of the real one.
#[derive(Clone, Debug)]
pub struct BcOptions {
    pub tenant: String,
    pub environment: String,
    pub client_id: String,
    pub client_secret: String,
    pub secret_expired: bool,
    pub token_lifetime: Duration,
    pub access: BcAccess,
    pub page_cap: usize,
    /// Further requests wait, which counts as a violation.
    pub max_running: usize,
    /// Further requests get 429.
    pub max_queued: usize,
    /// How many requests fit in the sliding window. Further ones get 429, without `Retry-After`.
    pub rate: usize,
    pub rate_window: Duration,
    pub max_subscriptions: usize,
    /// When more records than this have changed, a subscription gets one `collection` notification.
    pub collection_threshold: usize,
    /// Whether notifications start with a byte order mark, as before version 19.
    pub byte_order_mark: bool,
    pub(super) latency: Duration,
}

/// What the application may do inside Business Central. Entra gives it tokens in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BcAccess {
    Full,
    /// Writes to records get 403.
    ReadOnly,
    /// Companies are listed, but their records get 403.
    NoPermissions,
    /// Everything gets 401.
    Unregistered,
}

impl Default for BcOptions {
    fn default() -> Self {
        Self {
            tenant: "7e4a47c0-0000-4000-8000-000000000001".into(),
            environment: "Production".into(),
            client_id: "c11e47c0-0000-4000-8000-000000000002".into(),
            client_secret: "sandbox~client+secret".into(),
            secret_expired: false,
            token_lifetime: Duration::from_secs(3599),
            access: BcAccess::Full,
            page_cap: 20_000,
            max_running: 5,
            max_queued: 95,
            rate: 6000,
            rate_window: Duration::from_secs(300),
            max_subscriptions: 200,
            collection_threshold: 1000,
            byte_order_mark: false,
            latency: Duration::ZERO,
        }
    }
}
