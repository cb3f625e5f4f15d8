//! The systems that erpsync connects to. Each has a folder with all that knows it, and a line in the list below.
//!
//! A system's `mod.rs` has `open`, which makes its [`Connector`](erpsync_http::Connector); `config::Config`, which
//! declares and checks its settings; and if the system has webhooks of its own, `webhook::Webhook`. The list keeps
//! those apart, so that a program which only receives webhooks links neither of the others.

// Outside the macro, because rustfmt does not follow a `mod` within one.
mod business_central;
mod exact_online;
mod magento;
mod odata;
mod postgres;
mod registry;
mod rest;
mod sap_b1;
mod sqs;

use std::sync::Arc;

use erpsync_http::Factory;

pub use self::registry::Registry;

macro_rules! systems {
    ($($kind:literal => $system:ident $(with $webhook:ident)?,)*) => {
        /// The systems' settings and capabilities, for the reader of configurations and the engine.
        pub const SYSTEMS: erpsync_config::Systems = erpsync_config::Systems(&[$(&$system::config::Config),*]);

        fn factories() -> Vec<(&'static str, Factory)> {
            assert!(SYSTEMS.all().map(|system| system.name()).eq([$($kind),*]), "a `Config` has another name");
            vec![$(($kind, Box::new(|context| Arc::new($system::open(context)))),)*]
        }

        /// The systems' own webhook formats, for [`erpsync_hooks::Platform`].
        pub const WEBHOOK_FORMATS: erpsync_hooks::Formats = &[$($(($kind, &$system::$webhook::Webhook),)?)*];
    };
}

// A connection's `type`, and the folder that serves it.
systems! {
    "odata" => odata,
    "rest" => rest,
    "sqs" => sqs,
    "sap-b1" => sap_b1 with webhook,
    "exact-online" => exact_online with webhook,
    "business-central" => business_central with webhook,
    "magento" => magento,
    "postgres" => postgres,
}
