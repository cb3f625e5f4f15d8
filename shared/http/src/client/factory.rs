//! Builds a [`Client`] for each partition, from the connection's definition and secrets.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_config::Template;
use erpsync_core::config::Auth;
use erpsync_core::store::ItemKey;
use reqwest::header::HeaderMap;
use url::Url;

use super::{Client, Grant, Login, Scrubber, SharedCredential, Tokens, Transport, Transports, header, urls};
use crate::{Context, Digest, Result, lock};

/// The name under which the limits count requests that are for no partition.
pub const NO_PARTITION: &str = "(list)";

/// The clients of one connection. `P` is what the system keeps for a partition: its client, or something around that.
pub struct Clients<P> {
    pub factory: ClientFactory,
    partitions: Mutex<HashMap<String, Arc<P>>>,
}

impl<P> Clients<P> {
    pub fn new(context: Arc<Context>) -> Self {
        let transports =
            Transports::new(context.connection.tls.clone(), context.connection.timeout, context.clock.clone());
        Self { factory: ClientFactory { context, transports, tokens: Mutex::default() }, partitions: Mutex::default() }
    }

    pub fn context(&self) -> &Context {
        &self.factory.context
    }

    /// `build` runs once for a partition. It gets a client with the connection's headers and any common kind of `auth`,
    /// and adds the system's own [`Login`] and [`Middleware`](super::Middleware).
    pub fn get(&self, partition: &str, build: impl FnOnce(Client) -> Result<P, String>) -> Result<Arc<P>> {
        let mut partitions = lock(&self.partitions);
        if let Some(known) = partitions.get(partition) {
            return Ok(known.clone());
        }
        let client = self.factory.base(partition).and_then(|base| self.factory.client(base, Some(partition)));
        let built = Arc::new(client.and_then(build).map_err(|cause| self.context().unusable(&cause))?);
        partitions.insert(partition.to_owned(), built.clone());
        Ok(built)
    }
}

/// What the partitions of a connection share. Its errors may hold secrets; [`Context::unusable`] removes them.
pub struct ClientFactory {
    pub context: Arc<Context>,
    transports: Transports,
    /// Partitions with the same credentials share a token.
    tokens: Mutex<HashMap<Grant, Arc<Tokens>>>,
}

impl ClientFactory {
    /// The connection's `url` for a partition.
    pub fn base(&self, partition: &str) -> Result<Url, String> {
        self.url(&self.context.connection.url, Some(partition))
    }

    /// For requests to the connection's host that bypass the client and its limits.
    pub fn transport(&self, base: &Url) -> Result<Arc<Transport>, String> {
        self.transports.to(base, base)
    }

    /// Where all workers keep the login of `owner`. The key includes the host, so no other host is ever sent that
    /// login.
    pub fn shared_login<T>(&self, base: &Url, owner: &str) -> SharedCredential<T> {
        let Context { name, db, clock, .. } = &*self.context;
        let id = Digest::of_json(&(base.origin().ascii_serialization(), [owner])).to_string();
        let key = ItemKey::new(format!("logins#{name}"), id);
        SharedCredential { db: db.clone(), clock: clock.clone(), key, value: Default::default() }
    }

    /// The client that asks for the list of partitions, and that list's address.
    pub(crate) fn for_partition_list(&self, list: &str) -> Result<(Client, Url), String> {
        if self.context.connection.auth.iter().flat_map(Auth::templates).any(|it| reads_partition(it)) {
            return Err("its `auth` reads `partition`, so there are no credentials to ask for the partitions with; \
                        list them in `partitions`"
                .into());
        }
        let mut address = self.url(list, None)?;
        // What is the same for any two partitions holds for the list too, such as a key in the query.
        let (mut base, other) = (self.base("1")?, self.base("2")?);
        urls::keep_shared_params(&mut base, &other);
        if base.origin() != other.origin() {
            let query = base.query().map(str::to_owned);
            base = address.clone();
            base.set_query(query.as_deref());
        } else if base.origin() != address.origin() {
            return Err("the list of its partitions is at another origin, which must not get the credentials".into());
        }
        urls::inherit_params(&mut address, &base);
        // Neither fails on a URL that has a host.
        let _ = (address.set_username(base.username()), address.set_password(base.password()));
        Ok((self.client(base, None)?, address))
    }

    /// Without a partition, the headers that read it are left out.
    fn client(&self, base: Url, partition: Option<&str>) -> Result<Client, String> {
        let Context { connection, secrets, clock, limiter, .. } = &*self.context;
        let text = |template: &str| self.context.text(template, partition);
        let mut headers = HeaderMap::new();
        for (name, value) in connection.headers.iter().filter(|(_, it)| partition.is_some() || !reads_partition(it)) {
            headers.extend([header(name, &text(value)?)?]);
        }
        let mut hidden: Vec<String> = secrets.values().cloned().collect();
        let mut login: Option<Arc<dyn Login>> = None;
        match &connection.auth {
            Some(Auth::Basic { username, password }) => {
                let password = text(password)?;
                let encoded = BASE64_STANDARD.encode(format!("{}:{password}", text(username)?));
                headers.extend([header("authorization", &format!("Basic {encoded}"))?]);
                hidden.extend([password, encoded]);
            }
            Some(Auth::Bearer { token }) => {
                let token = text(token)?;
                headers.extend([header("authorization", &format!("Bearer {token}"))?]);
                hidden.push(token);
            }
            Some(Auth::Header { name, value }) => {
                let value = text(value)?;
                headers.extend([header(name, &value)?]);
                hidden.push(value);
            }
            Some(Auth::Oauth2 { token_url, client_id, client_secret, scope }) => {
                let grant = Grant {
                    url: self.url(token_url, partition)?,
                    client_id: text(client_id)?,
                    client_secret: text(client_secret)?,
                    scope: scope.as_deref().map(text).transpose()?,
                };
                hidden.extend([grant.client_secret.clone(), grant.basic()]);
                login = Some(self.tokens_for(grant, &base)?);
            }
            // The system itself logs in with these.
            Some(Auth::Session { password, .. }) => hidden.push(text(password)?),
            Some(Auth::Oauth1 { consumer_secret, access_token, token_secret, .. }) => {
                hidden.extend([text(consumer_secret)?, text(access_token)?, text(token_secret)?]);
            }
            Some(Auth::Consent { .. }) | None => {}
        }
        hidden.extend(base.password().map(str::to_owned));
        let scrubber = Scrubber::new(hidden);
        scrubber.learn_written(erpsync_config::written_in_connection(connection));
        Ok(Client {
            transport: self.transport(&base)?,
            base,
            headers,
            login,
            middleware: None,
            csrf: Default::default(),
            gate: limiter.gate(partition.unwrap_or(NO_PARTITION)),
            scrubber: Arc::new(scrubber),
            clock: clock.clone(),
        })
    }

    fn tokens_for(&self, grant: Grant, base: &Url) -> Result<Arc<Tokens>, String> {
        // A token is asked for again if its connection turns out to be closed.
        let transport = self.transports.to(&grant.url, base)?.pool();
        let mut tokens = lock(&self.tokens);
        Ok(tokens.entry(grant.clone()).or_insert_with(|| Arc::new(Tokens::new(grant, transport))).clone())
    }

    fn url(&self, template: &str, partition: Option<&str>) -> Result<Url, String> {
        // A template that computes its own scheme is a whole address, which encoding would destroy.
        let written = if template.starts_with("${") {
            self.context.text(template, partition)?
        } else {
            let url = self.context.in_scope(partition, |scope| Template::parse(template)?.url(scope));
            url.map_err(|error| error.to_string())?
        };
        match Url::parse(&written) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            Ok(_) => Err(format!("`{template}` must start with https:// or http://")),
            Err(error) => Err(format!("`{template}` gives no URL: {error}")),
        }
    }
}

fn reads_partition(template: &str) -> bool {
    Template::parse(template).is_ok_and(|template| template.reads("partition").is_used())
}
