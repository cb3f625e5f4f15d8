//! Turns a connection's definition and secrets into a client for each partition.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use erpsync_config::{Scope, Template};
use erpsync_core::Digest;
use erpsync_core::config::{Auth, Connection, ConnectionKind};
use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::platform::Clock;
use erpsync_core::store::{Db, ItemKey};
use reqwest::header::HeaderMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::http::{Claims, Client, Grant, Limiter, Login, Manners, Scrubber, Shared, Tokens, Transports, header, urls};
use crate::odata::{Flavor, KnownMetadata, Plain, Service};
use crate::{business_central, exact, lock, magento, sap};

/// What the limits count requests under that are for no partition.
pub(crate) const NO_PARTITION: &str = "(list)";

pub(crate) struct System {
    name: String,
    definition: Connection,
    secrets: BTreeMap<String, String>,
    clock: Arc<dyn Clock>,
    db: Db,
    limiter: Arc<Limiter>,
    transports: Transports,
    /// Partitions with the same credentials share a token.
    tokens: Mutex<HashMap<Grant, Arc<Tokens>>>,
    chain: Mutex<Option<Arc<exact::Chain>>>,
    login_queue: sap::LoginQueue,
    /// For a system that has one `$metadata` for all partitions.
    metadata: KnownMetadata,
    partitions: Mutex<HashMap<String, Arc<Partition>>>,
}

pub(crate) struct Partition {
    pub(crate) client: Arc<Client>,
    pub(crate) odata: Arc<Service>,
    pub(crate) shop: Arc<magento::Shop>,
    pub(crate) session: Option<Arc<sap::Session>>,
    pub(crate) moves: Arc<exact::Moves>,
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
            db: claims.db.clone(),
            limiter,
            chain: Mutex::default(),
            login_queue: sap::LoginQueue::default(),
            metadata: KnownMetadata::default(),
            transports: Transports::new(definition.tls.clone(), definition.timeout, claims.clock.clone()),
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
        let opened = Arc::new(self.open(partition).map_err(|cause| self.unusable(&cause))?);
        partitions.insert(partition.to_owned(), opened.clone());
        Ok(opened)
    }

    fn open(&self, partition: &str) -> Result<Partition, String> {
        let mut client = self.client(self.base(partition)?, Some(partition))?;
        let (mut session, mut metadata) = (None, self.metadata.apart());
        let flavor: Arc<dyn Flavor> = match self.definition.kind {
            ConnectionKind::SapB1 => {
                session = self.session(&client.base, partition)?;
                client.login = session.clone().map(|session| session as Arc<dyn Login>);
                client.manners = session.clone().map(|session| session as Arc<dyn Manners>);
                Arc::new(sap::ServiceLayer)
            }
            ConnectionKind::ExactOnline => {
                let (connection, db, clock) = (self.name.clone(), self.db.clone(), self.clock.clone());
                client.manners = Some(Arc::new(exact::Quota { connection, db, clock }));
                Arc::new(exact::Division { code: partition.to_owned() })
            }
            ConnectionKind::BusinessCentral => {
                let company = Arc::new(business_central::Company { id: partition.to_owned() });
                client.manners = Some(company.clone());
                metadata = self.metadata.clone();
                company
            }
            ConnectionKind::Magento => {
                client.manners = Some(Arc::new(magento::ShopManners::new(&client, self.integration(partition)?)));
                Arc::new(Plain)
            }
            _ => Arc::new(Plain),
        };
        let client = Arc::new(client);
        let odata = Arc::new(Service::new(client.clone(), flavor, metadata));
        Ok(Partition {
            shop: Arc::new(magento::Shop::new(client.clone())),
            client,
            odata,
            session,
            moves: Arc::default(),
        })
    }

    fn session(&self, base: &Url, partition: &str) -> Result<Option<Arc<sap::Session>>, String> {
        let Some(Auth::Session { username, password }) = &self.definition.auth else { return Ok(None) };
        let (secrets, name) = (json!(self.secrets), Value::from(partition));
        let scope = Scope::new().with("secrets", &secrets).with("partition", &name);
        let username = text(username, &scope)?;
        let (shared, queue) = (self.shared(base, &[&username]), self.login_queue.clone());
        Ok(Some(Arc::new(sap::Session::new(partition, &username, &text(password, &scope)?, shared, queue))))
    }

    fn integration(&self, partition: &str) -> Result<Option<magento::Integration>, String> {
        let Some(Auth::Oauth1 { consumer_key, consumer_secret, access_token, token_secret }) = &self.definition.auth
        else {
            return Ok(None);
        };
        let (secrets, name) = (json!(self.secrets), Value::from(partition));
        let scope = Scope::new().with("secrets", &secrets).with("partition", &name);
        Ok(Some(magento::Integration {
            consumer_key: text(consumer_key, &scope)?,
            consumer_secret: text(consumer_secret, &scope)?,
            access_token: text(access_token, &scope)?,
            token_secret: text(token_secret, &scope)?,
        }))
    }

    /// The one that all partitions share.
    pub(crate) fn chain(&self) -> Result<Arc<exact::Chain>, RemoteError> {
        self.open_chain().map_err(|cause| self.unusable(&cause))
    }

    fn open_chain(&self) -> Result<Arc<exact::Chain>, String> {
        let Some(Auth::Consent { client_id, client_secret, refresh_token }) = &self.definition.auth else {
            return Err("its system asks for no consent".into());
        };
        let mut known = lock(&self.chain);
        if let Some(chain) = &*known {
            return Ok(chain.clone());
        }
        let (secrets, host) = (json!(self.secrets), self.base(NO_PARTITION)?);
        let scope = Scope::new().with("secrets", &secrets);
        let (client_id, client_secret) = (text(client_id, &scope)?, text(client_secret, &scope)?);
        let first = refresh_token.as_ref().map(|token| text(token, &scope)).transpose()?;
        let shared = self.shared(&host, &[&client_id]);
        let app = exact::App { transport: self.transports.to(&host, &host)?, host, client_id, client_secret };
        Ok(known.insert(Arc::new(exact::Chain::new(&self.name, app, first, shared, self.clock.clone()))).clone())
    }

    /// A login is never sent to another host than the one that gave it.
    fn shared<T: Clone + Serialize + DeserializeOwned>(&self, base: &Url, owner: &[&str]) -> Shared<T> {
        let name = Digest::of_json(&(base.origin().ascii_serialization(), owner)).to_string();
        Shared::new(self.db.clone(), self.clock.clone(), ItemKey::new(format!("logins#{}", self.name), name))
    }

    /// Ends once no single-use token is in mid-air.
    pub(crate) async fn rest(&self) {
        let chain = lock(&self.chain).clone();
        if let Some(chain) = chain {
            chain.rest().await;
        }
    }

    /// The client that asks for the list of partitions, and that list's address.
    pub(crate) fn lister(&self, list: &str) -> Result<(Client, Url), RemoteError> {
        let build = || {
            if self
                .definition
                .auth
                .as_ref()
                .is_some_and(|auth| auth.templates().into_iter().any(|it| reads_partition(it)))
            {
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
        let written = erpsync_config::written_in_connection(&self.definition);
        let cause = Scrubber::new(self.secrets.values().cloned().chain(written)).scrub(cause);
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
        let mut login: Option<Arc<dyn Login>> = None;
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
                login = Some(self.tokens_for(grant, &base)?);
            }
            Some(Auth::Session { password, .. }) => hidden.push(text(password, &scope)?),
            Some(Auth::Consent { .. }) => login = Some(self.open_chain()?),
            Some(Auth::Oauth1 { consumer_secret, access_token, token_secret, .. }) => {
                hidden.extend([
                    text(consumer_secret, &scope)?,
                    text(access_token, &scope)?,
                    text(token_secret, &scope)?,
                ]);
            }
        }
        hidden.extend(base.password().map(str::to_owned));
        let scrubber = Scrubber::new(hidden);
        scrubber.learn_written(erpsync_config::written_in_connection(&self.definition));
        Ok(Client {
            transport: self.transports.to(&base, &base)?,
            base,
            headers,
            login,
            manners: None,
            csrf: Default::default(),
            gate: self.limiter.gate(partition.unwrap_or(NO_PARTITION)),
            scrubber: Arc::new(scrubber),
            clock: self.clock.clone(),
        })
    }

    fn tokens_for(&self, grant: Grant, base: &Url) -> Result<Arc<Tokens>, String> {
        // A token is asked for again if its connection turns out to be closed.
        let transport = self.transports.to(&grant.url, base)?.pool();
        let mut tokens = lock(&self.tokens);
        Ok(tokens.entry(grant.clone()).or_insert_with(|| Arc::new(Tokens::new(grant, transport))).clone())
    }
}

fn reads_partition(template: &str) -> bool {
    Template::parse(template).is_ok_and(|template| template.reads("partition").is_used())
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
