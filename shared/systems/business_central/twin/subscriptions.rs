//! Creating, renewing, listing and deleting webhook subscriptions.

use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

use super::{Call, Change, Failure, Outcome, Set, State, guid, keyed, new_etag, text};
use crate::{Reply, lock, outbound};

const LIFETIME: Duration = Duration::from_secs(3 * 24 * 3600);
const MAX_CLIENT_STATE: usize = 2048;

pub(super) struct Subscription {
    /// As the API shows it.
    pub value: Value,
    pub company: String,
    pub set: &'static Set,
    pub expiry: Timestamp,
    pub pending: Vec<Change>,
    pub failures: u32,
    pub retry_at: Timestamp,
}

impl Subscription {
    pub(super) fn id(&self) -> &str {
        text(&self.value, "subscriptionId")
    }

    pub(super) fn url(&self) -> &str {
        text(&self.value, "notificationUrl")
    }
}

impl Call<'_> {
    /// Takes the lock itself, since none may be held during a handshake.
    pub(super) fn subscriptions(&self, state: &Mutex<State>, key: Option<&str>) -> Outcome<Reply> {
        let method = self.request.method.as_str();
        let Some(key) = key else {
            return match method {
                "GET" => {
                    let all: Vec<_> = lock(state).subscriptions.iter().map(|it| it.value.clone()).collect();
                    Ok(Reply::json(200, json!({"@odata.context": self.context("subscriptions"), "value": all})))
                }
                "POST" => self.subscribe(state, None),
                _ => Err(Failure::not_allowed(method)),
            };
        };
        let id = key.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        let id = id.ok_or_else(|| Failure::bad_request("The key of a subscription is a string, in quotes."))?;
        let old = lock(state).subscriptions.iter().find(|it| it.id() == id).map(|it| it.value.clone());
        let old = old.ok_or_else(|| Failure::no_record("subscription", id))?;
        match method {
            "GET" => Ok(Reply::json(200, old)),
            "PATCH" => self.check_etag(text(&old, "@odata.etag")).and_then(|()| self.subscribe(state, Some(old))),
            "DELETE" => {
                self.check_etag(text(&old, "@odata.etag"))?;
                lock(state).subscriptions.retain(|it| it.id() != id);
                Ok(Reply::empty(204))
            }
            _ => Err(Failure::not_allowed(method)),
        }
    }

    fn subscribe(&self, state: &Mutex<State>, old: Option<Value>) -> Outcome<Reply> {
        let is_new = old.is_none();
        let value = self.requested(old)?;
        let (company, set) = watched(text(&value, "resource"), &lock(state))?;
        handshake(text(&value, "notificationUrl"))?;
        let (all, expiry) = (&mut lock(state).subscriptions, self.now + LIFETIME);
        let (id, reply) = (text(&value, "subscriptionId"), Reply::json(if is_new { 201 } else { 200 }, &value));
        match all.iter().position(|it| it.id() == id) {
            Some(at) => {
                let kept = &mut all[at];
                (kept.value, kept.company, kept.set, kept.expiry) = (value, company, set, expiry);
            }
            None if !is_new => return Err(Failure::no_record("subscription", id)),
            None if all.len() >= self.options.max_subscriptions => {
                return Err(Failure::bad_request("The maximum number of subscriptions has been reached."));
            }
            None => {
                let (pending, retry_at) = (Vec::new(), Timestamp::MIN);
                all.push(Subscription { value, company, set, expiry, pending, failures: 0, retry_at });
            }
        }
        Ok(reply)
    }

    fn requested(&self, old: Option<Value>) -> Outcome<Value> {
        let id = guid::random().replace('-', "");
        let mut value =
            old.unwrap_or(json!({"subscriptionId": id, "notificationUrl": "", "resource": "", "clientState": ""}));
        for (name, given) in self.body()? {
            match name.as_str() {
                "notificationUrl" | "resource" | "clientState" if given.is_string() => value[name] = given,
                "@odata.etag" | "expirationDateTime" => {}
                _ => return Err(Failure::bad_request(format!("'{name}' cannot be set to this value."))),
            }
        }
        if text(&value, "clientState").chars().count() > MAX_CLIENT_STATE {
            return Err(Failure::bad_request(format!("clientState holds at most {MAX_CLIENT_STATE} characters.")));
        }
        value["@odata.etag"] = new_etag().into();
        value["lastModifiedDateTime"] = format!("{:.0}", self.now).into();
        value["expirationDateTime"] = format!("{:.0}", self.now + LIFETIME).into();
        Ok(value)
    }
}

fn watched(resource: &str, state: &State) -> Outcome<(String, &'static Set)> {
    let find = || {
        let (company, set) =
            resource.strip_prefix('/').unwrap_or(resource).strip_prefix("api/v2.0/")?.split_once('/')?;
        let ("companies", Some(company)) = keyed(company) else { return None };
        let company = guid::parse(company).ok().filter(|id| state.companies.contains_key(id))?;
        Some((company, Set::named(set).ok().filter(|set| set.has_webhooks())?))
    };
    find().ok_or_else(|| Failure::bad_request(format!("The resource '{resource}' does not support webhooks.")))
}

fn handshake(url: &str) -> Outcome<()> {
    let url = Url::parse(url).ok().filter(|_| outbound::is_callable(url));
    let mut url = url.ok_or_else(|| Failure::bad_request("The notificationUrl must be an https address."))?;
    let token = guid::random();
    url.query_pairs_mut().append_pair("validationToken", &token);
    match outbound::send("POST", url.as_str(), &[], Vec::new()) {
        Some((200, body)) if body == token => Ok(()),
        _ => Err(Failure::new(422, "BadRequest", "The notificationUrl did not answer with the validation token.")),
    }
}
