//! What `erpsync init --from` asks of a system that speaks OData, to write a first configuration for it.

/// Errors are messages for the person who gave the command.
pub trait Starter {
    /// `None` if the address is not this system's. `parts` is the address split at `/`, without its query.
    fn recognise(&self, parts: &[&str]) -> Result<Option<ServiceAddress>, &'static str>;

    /// An example address, if a saved `$metadata` with these namespaces and entity sets is this system's.
    fn example_url(&self, _namespaces: &[String], _sets: &[&str]) -> Option<&'static str> {
        None
    }

    /// Adds the keys that say which companies are meant, and how to log in.
    fn login(&self, _: &mut ConnectionDraft, _: &ServiceAddress, _: &LoginOptions) -> Result<(), &'static str> {
        Ok(())
    }

    /// Why no route can read this entity set, if none can.
    fn why_unreadable(&self, _set: &str) -> Option<&'static str> {
        None
    }

    /// Whether a field that is named like a change timestamp can be trusted to be one.
    fn trusts_timestamp_names(&self) -> bool {
        true
    }
}

#[derive(Default)]
pub struct ServiceAddress {
    /// The service's root, without a query.
    pub root: String,
    pub tenant: Option<String>,
    pub company: Option<String>,
}

/// The command's options. The values are written as YAML already.
pub struct LoginOptions {
    pub partitions: Option<String>,
    pub username: Option<String>,
    pub client_id: Option<String>,
    pub token_url: Option<String>,
    pub scope: Option<String>,
    /// Whether `--bearer` or `--header` is given.
    pub has_token: bool,
    /// Writes any other text as YAML.
    pub quote: fn(&str) -> String,
}

/// The YAML of the connection that `init` writes.
#[derive(Default)]
pub struct ConnectionDraft {
    pub lines: Vec<String>,
    /// Each key that holds only an example, with the option that would have given it.
    pub examples: Vec<(&'static str, &'static str)>,
}

impl ConnectionDraft {
    pub const PASSWORD: &str = "\"${secrets.ERP_PASSWORD}\"";
    pub const CLIENT_SECRET: &str = "\"${secrets.ERP_CLIENT_SECRET}\"";

    pub fn add(&mut self, key: &str, value: &str) {
        self.lines.push(format!("{key}: {value}"));
    }

    /// Without a value, the key gets the example and is marked for the person to fill in.
    pub fn require(&mut self, key: &'static str, value: Option<String>, example: &str, option: &'static str) {
        self.examples.extend(value.is_none().then_some((key, option)));
        self.add(key, &value.unwrap_or_else(|| format!("{example}    # put in your own")));
    }
}
