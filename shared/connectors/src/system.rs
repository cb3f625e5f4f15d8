//! Turns a connection's definition and secrets into a client for each partition.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_config::{Scope, Template};
use erpsync_core::config::{Auth, Connection};
use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::platform::Clock;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use crate::http::{Claims, Client, Grant, Limiter, Scrubber, Tokens, Transports, header, urls};
use crate::lock;
use crate::odata::Service;

/// What the limits count requests under that are for no partition.
const NO_PARTITION: &str = "(list)";

pub(crate) struct System {
    name: String,
    definition: Connection,
    secrets: BTreeMap<String, String>,
    clock: Arc<dyn Clock>,
    limiter: Arc<Limiter>,
    transports: Transports,
    /// Partitions with the same credentials share a token.
    tokens: Mutex<HashMap<Grant, Arc<Tokens>>>,
    partitions: Mutex<HashMap<String, Arc<Partition>>>,
}

pub(crate) struct Partition {
    pub(crate) client: Arc<Client>,
    pub(crate) odata: Arc<Service>,
}

impl System {
    /// It goes on with the `outdated` definition's share of the limits, unless those changed.
    pub(crate) fn new(
        name: &str,
        definition: &Connection,
        secrets: BTreeMap<String, String>,
        claims: &Arc<Claims>,
        outdated: Option<&System>,
    ) -> Self {
        let limits = |connection: &Connection| (connection.limits, connection.per_partition, connection.timeout);
        let limiter = match outdated {
            Some(outdated) if limits(&outdated.definition) == limits(definition) => outdated.limiter.clone(),
            _ => Arc::new(Limiter::new(name, definition, claims)),
        };
        Self {
            name: name.to_owned(),
            definition: definition.clone(),
            secrets,
            clock: claims.clock.clone(),
            limiter,
            transports: Transports::new(definition.tls.clone(), definition.timeout),
            tokens: Mutex::default(),
            partitions: Mutex::default(),
        }
    }

    pub(crate) fn is_made_of(&self, definition: &Connection, secrets: &BTreeMap<String, String>) -> bool {
        self.definition == *definition && self.secrets == *secrets
    }

    pub(crate) fn partition(&self, partition: &str) -> Result<Arc<Partition>, RemoteError> {
        let mut partitions = lock(&self.partitions);
        if let Some(known) = partitions.get(partition) {
            return Ok(known.clone());
        }
        let client = self.base(partition).and_then(|base| self.client(base, Some(partition)));
        let client = Arc::new(client.map_err(|cause| self.unusable(&cause))?);
        let opened = Arc::new(Partition { odata: Arc::new(Service::new(client.clone())), client });
        partitions.insert(partition.to_owned(), opened.clone());
        Ok(opened)
    }

    /// The client that asks for the list of partitions, and that list's address.
    pub(crate) fn lister(&self, list: &str) -> Result<(Client, Url), RemoteError> {
        let build = || {
            if self.definition.auth.as_ref().is_some_and(auth_reads_partition) {
                return Err(
                    "its `auth` reads `partition`, so there are no credentials to ask for the partitions with; \
                            list them in `partitions`"
                        .to_owned(),
                );
            }
            let mut address = url(list, &Scope::new().with("secrets", &json!(self.secrets)))?;
            // What is the same for any two partitions holds for the list too, such as a key in the query.
            let (mut base, other) = (self.base("1")?, self.base("2")?);
            urls::keep_shared_params(&mut base, &other);
            if base.origin() != other.origin() {
                let query = base.query().map(str::to_owned);
                base = address.clone();
                base.set_query(query.as_deref());
            } else if base.origin() != address.origin() {
                return Err(
                    "the list of its partitions is at another origin, which must not get the credentials".into()
                );
            }
            urls::inherit_params(&mut address, &base);
            // Neither fails on a URL that has a host.
            let _ = (address.set_username(base.username()), address.set_password(base.password()));
            Ok((self.client(base, None)?, address))
        };
        build().map_err(|cause: String| self.unusable(&cause))
    }

    fn unusable(&self, cause: &str) -> RemoteError {
        let cause = Scrubber::new(self.secrets.values().cloned()).scrub(cause);
        RemoteError::new(Fault::Access, format!("connection `{}`: {cause}", self.name))
    }

    fn base(&self, partition: &str) -> Result<Url, String> {
        let (secrets, partition) = (json!(self.secrets), Value::from(partition));
        url(&self.definition.url, &Scope::new().with("secrets", &secrets).with("partition", &partition))
    }

    /// Without a partition, the headers that read it are left out.
    fn client(&self, base: Url, partition: Option<&str>) -> Result<Client, String> {
        let (secrets, partition_name) = (json!(self.secrets), Value::from(partition));
        let scope = Scope::new().with("secrets", &secrets).with("partition", &partition_name);
        let mut headers = HeaderMap::new();
        for (name, value) in
            self.definition.headers.iter().filter(|(_, it)| partition.is_some() || !reads_partition(it))
        {
            headers.extend([header(name, &text(value, &scope)?)?]);
        }
        let mut hidden: Vec<String> = self.secrets.values().cloned().collect();
        let mut tokens = None;
        match &self.definition.auth {
            None => {}
            Some(Auth::Basic { username, password }) => {
                let password = text(password, &scope)?;
                let encoded = BASE64_STANDARD.encode(format!("{}:{password}", text(username, &scope)?));
                headers.extend([header("authorization", &format!("Basic {encoded}"))?]);
                hidden.extend([password, encoded]);
            }
            Some(Auth::Bearer { token }) => {
                let token = text(token, &scope)?;
                headers.extend([header("authorization", &format!("Bearer {token}"))?]);
                hidden.push(token);
            }
            Some(Auth::Header { name, value }) => {
                let value = text(value, &scope)?;
                headers.extend([header(name, &value)?]);
                hidden.push(value);
            }
            Some(Auth::Oauth2 { token_url, client_id, client_secret, scope: asked }) => {
                let grant = Grant {
                    url: url(token_url, &scope)?,
                    client_id: text(client_id, &scope)?,
                    client_secret: text(client_secret, &scope)?,
                    scope: asked.as_ref().map(|asked| text(asked, &scope)).transpose()?,
                };
                hidden.extend([grant.client_secret.clone(), grant.basic()]);
                tokens = Some(self.tokens_for(grant, &base)?);
            }
        }
        hidden.extend(base.password().map(str::to_owned));
        Ok(Client {
            transport: self.transports.to(&base, &base)?,
            base,
            headers,
            tokens,
            gate: self.limiter.gate(partition.unwrap_or(NO_PARTITION)),
            scrubber: Arc::new(Scrubber::new(hidden)),
            clock: self.clock.clone(),
        })
    }

    fn tokens_for(&self, grant: Grant, base: &Url) -> Result<Arc<Tokens>, String> {
        let transport = self.transports.to(&grant.url, base)?;
        let mut tokens = lock(&self.tokens);
        Ok(tokens.entry(grant.clone()).or_insert_with(|| Arc::new(Tokens::new(grant, transport))).clone())
    }
}

fn reads_partition(template: &str) -> bool {
    Template::parse(template).is_ok_and(|template| template.reads("partition").is_used())
}

fn auth_reads_partition(auth: &Auth) -> bool {
    let templates = match auth {
        Auth::Basic { username, password } => vec![username, password],
        Auth::Bearer { token: value } | Auth::Header { value, .. } => vec![value],
        Auth::Oauth2 { token_url, client_id, client_secret, scope } => {
            [token_url, client_id, client_secret].into_iter().chain(scope).collect()
        }
    };
    templates.into_iter().any(|template| reads_partition(template))
}

fn text(template: &str, scope: &Scope) -> Result<String, String> {
    Template::parse(template).and_then(|template| template.text(scope)).map_err(|error| error.to_string())
}

fn url(template: &str, scope: &Scope) -> Result<Url, String> {
    // A template that computes its own scheme is a whole address, which encoding would destroy.
    let written = if template.starts_with("${") {
        text(template, scope)?
    } else {
        Template::parse(template).and_then(|template| template.url(scope)).map_err(|error| error.to_string())?
    };
    match Url::parse(&written) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(format!("`{template}` must start with https:// or http://")),
        Err(error) => Err(format!("`{template}` gives no URL: {error}")),
    }
}
