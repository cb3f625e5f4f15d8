//! The shop's own lists, which turn names into ids. A name that is not found has its list read again.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_http::{Call, Fault, RefusalReason, RemoteError, Result, json, lock, refused, urls};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::search::Search;
use super::{ALL, Entity, Shop, errors, folded, is_blank, whole};

/// How long something that was renamed or removed in the shop can go unnoticed.
const LIFETIME: Duration = Duration::from_secs(60);
const USUAL_DEFAULT_SET: u64 = 4;

type Entries = Arc<Vec<Value>>;
/// With when it was read, and until when it holds by the wall clock, which goes on while a process is frozen.
type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Timestamp, Entries)>>>;

#[derive(Default)]
pub(super) struct Lists {
    known: Mutex<HashMap<List, Slot>>,
    /// Held while an option is added, since some releases take the same label twice.
    adding: tokio::sync::Mutex<()>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum List {
    Views,
    Sets,
    Attributes { set: u64 },
    Options { attribute: String },
}

impl Shop {
    /// With `since`, it is no older than that.
    pub(super) async fn list(&self, list: &List, since: Option<Instant>) -> Result<Entries> {
        let slot = lock(&self.lists.known).entry(list.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((read_at, until, entries)) = &*slot
            && self.client.clock.now() < *until
            && Some(*read_at) >= since
        {
            return Ok(entries.clone());
        }
        let (read_at, until) = (Instant::now(), self.client.clock.now() + LIFETIME);
        let entries = Arc::new(self.read(list).await?);
        *slot = Some((read_at, until, entries.clone()));
        Ok(entries)
    }

    async fn read(&self, list: &List) -> Result<Vec<Value>> {
        let route = match list {
            List::Sets => return Search::of(Entity::AttributeSets).records(self).await,
            List::Views => "store/storeViews".into(),
            List::Attributes { set } => format!("products/attribute-sets/{set}/attributes"),
            List::Options { attribute } => options_route(attribute),
        };
        match self.document(Call::get(self.url(ALL, &route))).await? {
            (_, Value::Array(entries)) => Ok(entries),
            (reply, _) => Err(reply.error_with_body(Fault::Malformed, "the reply is no list")),
        }
    }

    async fn pick<T>(&self, list: &List, choose: impl Fn(&[Value]) -> Option<T>) -> Result<Option<T>> {
        let asked_at = Instant::now();
        if let Some(chosen) = choose(&self.list(list, None).await?) {
            return Ok(Some(chosen));
        }
        Ok(choose(&self.list(list, Some(asked_at)).await?))
    }

    pub(super) async fn view(&self, code: &str) -> Result<Value> {
        let view = self.pick(&List::Views, |views| views.iter().find(|view| view["code"] == code).cloned()).await?;
        if let Some(view) = view {
            return Ok(view);
        }
        let views = self.list(&List::Views, None).await?;
        let codes: Vec<_> = views.iter().filter_map(|view| view["code"].as_str()).filter(|it| *it != "admin").collect();
        let message = format!("the shop has no store view `{code}`; it has `{}`", codes.join("`, `"));
        Err(errors::refusal(RefusalReason::InvalidStore, message))
    }

    /// The website of a store view, or all of them.
    pub(super) async fn websites(&self, store: &str) -> Result<BTreeSet<u64>> {
        let views =
            if store == ALL { self.list(&List::Views, None).await? } else { Arc::new(vec![self.view(store).await?]) };
        Ok(views.iter().filter_map(|view| whole(&view["website_id"])).filter(|id| *id != 0).collect())
    }

    /// `given` is a name or an id.
    pub(super) async fn set_id(&self, given: &Value, prefers_id: bool) -> Result<u64> {
        let (id, name) = ("attribute_set_id", "attribute_set_name");
        let fields = if prefers_id { [id, name] } else { [name, id] };
        let choose = |sets: &[Value]| id_among(sets, id, &fields, given);
        self.pick(&List::Sets, choose).await?.as_ref().and_then(whole).ok_or_else(|| {
            let message = format!("the shop has no attribute set `{}`", json::plain(given));
            errors::refusal(RefusalReason::AttributeSetNotFound, message)
        })
    }

    pub(super) async fn default_set(&self) -> Result<u64> {
        let sets = self.list(&List::Sets, None).await?;
        let named = sets.iter().find(|set| set["attribute_set_name"] == "Default");
        Ok(named.and_then(|set| whole(&set["attribute_set_id"])).unwrap_or(USUAL_DEFAULT_SET))
    }

    /// Magento drops the value of an attribute outside the product's set without a word.
    pub(super) async fn attribute(&self, set: u64, code: &str) -> Result<Value> {
        let choose = |attributes: &[Value]| attributes.iter().find(|it| it["attribute_code"] == code).cloned();
        self.pick(&List::Attributes { set }, choose).await?.ok_or_else(|| {
            refused(format!("`{code}` is no attribute of the product's attribute set ({set}); add it to that set"))
        })
    }

    /// The id of a dropdown's option. A label that the shop lacks is added.
    pub(super) async fn option(&self, attribute: &Value, given: &Value, prefers_id: bool) -> Result<Value> {
        let code = json::plain(&attribute["attribute_code"]);
        let source = attribute["source_model"].as_str().filter(|source| !source.is_empty());
        let takes_options = attribute["is_user_defined"] == true && source.is_none_or(|it| it.ends_with("\\Table"));
        let fields: &[&str] = match (prefers_id, takes_options) {
            (true, _) => &["value", "label"],
            (false, false) => &["label", "value"],
            // A size of 42 is not whichever option has the id 42.
            (false, true) => &["label"],
        };
        let choose = |options: &[Value]| id_among(options, "value", fields, given);
        let list = List::Options { attribute: code.clone() };
        let known = self.list(&list, None).await?;
        if let Some(id) = choose(&known) {
            return Ok(id);
        }
        let _turn = self.lists.adding.lock().await;
        if let Some(id) = self.pick(&list, choose).await? {
            return Ok(id);
        }
        let label = json::plain(given).trim().to_owned();
        if !takes_options || (prefers_id && whole(given).is_some()) {
            return Err(refused(format!("the attribute `{code}` has no option `{label}`")));
        }
        let body = json!({"option": {"label": label}});
        let added = self.send(Call::write(Method::POST, self.url(ALL, &options_route(&code)), Some(&body))).await;
        // The answer's form differs between releases, and a refusal may mean that another worker was first.
        match (self.pick(&list, choose).await?, added) {
            (Some(id), _) => Ok(id),
            (None, Ok(reply)) => Err(refused(reply.malformed(format!("`{code}` does not show the option `{label}`")))),
            (None, Err(error)) => {
                let message = format!("the option `{label}` could not be added to `{code}`: {error}");
                Err(RemoteError { message, may_have_applied: false, ..error })
            }
        }
    }
}

fn options_route(attribute: &str) -> String {
    format!("products/attributes/{}/options", urls::encode(attribute))
}

/// The `id` of the entry that has `given` in the earliest of `fields`.
pub(super) fn id_among(entries: &[Value], id: &str, fields: &[&str], given: &Value) -> Option<Value> {
    let wanted = folded(given);
    let by = |field: &&str| entries.iter().find(|entry| !is_blank(&entry[id]) && folded(&entry[*field]) == wanted);
    fields.iter().find_map(by).map(|entry| entry[id].clone())
}
