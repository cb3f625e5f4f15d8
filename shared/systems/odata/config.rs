//! The settings of `odata` are the protocol's own, which erpsync-config has for other systems to build on.

pub(crate) use erpsync_config::system::OData as Config;
