//! Reads a list, in each type of paging.

mod counted;
mod empty;
mod end_message;
mod findings;

use erpsync_config::{Reads, Scope};
use erpsync_core::config::PagingStyle;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::counted::Numbering;
use self::end_message::EndMessage;
pub(super) use self::findings::FindingStore;
use super::RestSource;
use super::request::template;
use crate::paging::{
    self, Completeness, Count, Coverage, End, IdleGuard, Links, LoopGuard, Order, PageHints, fingerprint, is_end,
};
use crate::{Call, Fault, Listing, Masked, Page, RemoteError, Reply, Result, body_errors, json, urls};

const OTHER_TOTAL: &str = "if that number is not the count of these rows, say in `paging.total` which is, \
    or set `total: \"${null}\"` there";
/// `paging` needs a type, and this one asks for no more than one reply while there is no link.
const OTHER_TOTAL_UNPAGED: &str = "only if these are all the rows, and that number counts something else, \
    set `paging: {type: next_link, total: \"${null}\"}`";
const NO_END: &str = "nothing says that the list ends here. If the source limits paging, page by `key` or `cursor`; \
    if it counts its rows, say where in `paging.total`";

/// What is known of a page before it is asked for.
#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Rows,
    PerhapsNothing,
    /// As after a short page.
    Nothing,
}

/// The state for reading one page, and the values that go into its requests.
struct ListRead<'a> {
    source: &'a RestSource,
    /// The request for the first page.
    call: Call,
    scope: Scope<'a>,
    /// The same, without `since`.
    scope_of_all: Scope<'a>,
    is_incremental: bool,
    /// `None` on the first page.
    paging_state: Option<Value>,
    completeness: Completeness,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ListCursor {
    /// What the type of paging needs to go on.
    #[serde(rename = "way")]
    paging_state: Option<Value>,
    #[serde(rename = "so_far")]
    completeness: Completeness,
}

/// What a type of paging makes of one reply.
struct PageResult {
    listing: Listing,
    next: Option<Value>,
    may_skip: bool,
    /// The advice to give if the read ends here and is incomplete.
    fix: String,
    end: End,
}

impl PageResult {
    fn new(listing: Listing, next: Option<impl Serialize>, may_skip: bool, fix: impl Into<String>) -> Self {
        Self { listing, next: next.map(paging::encode), may_skip, fix: fix.into(), end: End::NoNextPage }
    }

    fn last(listing: Listing, may_skip: bool, fix: impl Into<String>) -> Self {
        Self::new(listing, None::<()>, may_skip, fix)
    }
}

/// The cursor of `key` and `cursor` paging.
#[derive(Default, Serialize, Deserialize)]
struct AfterCursor {
    value: Option<Masked>,
    pages: u64,
    widest: usize,
    #[serde(default)]
    was_short: bool,
    guard: LoopGuard,
    idle: IdleGuard,
}

/// `since` is null for all rows.
pub(super) async fn read_page(source: &RestSource, since: &Value, cursor: Option<&Value>) -> Result<Page> {
    let ListCursor { paging_state, completeness } = paging::decode(cursor)?.unwrap_or_default();
    let nothing = Value::Null;
    let [scope, scope_of_all] =
        [since, &nothing].map(|since| Scope::new().with("since", since).with("partition", &source.partition));
    let call = first_call(source, &scope)?;
    let mut read =
        ListRead { source, call, scope, scope_of_all, is_incremental: !since.is_null(), paging_state, completeness };
    let step = match source.definition.paging.as_ref().map(|paging| &paging.style) {
        None => read.whole().await,
        Some(PagingStyle::Offset { param }) => read.by_position(param, Numbering::Rows).await,
        Some(PagingStyle::Page { param, start, start_is_stated }) => {
            read.by_position(param, Numbering::Pages(Some(*start).filter(|start| *start_is_stated || *start != 1)))
                .await
        }
        Some(PagingStyle::Key { param }) => read.by_key(param).await,
        Some(PagingStyle::Cursor { param, path }) => read.by_cursor(param, path).await,
        Some(PagingStyle::NextLink { path }) => read.by_link(path.as_deref()).await,
    };
    read.conclude(step?)
}

fn first_call(source: &RestSource, scope: &Scope) -> Result<Call> {
    let mut call = source.list.call(&source.client, scope, None)?;
    if let Some((param, size)) = source.definition.paging.as_ref().and_then(|it| it.size_param.as_ref().zip(it.size)) {
        urls::set_param(&mut call.url, param, &size.to_string());
    }
    Ok(call)
}

impl ListRead<'_> {
    /// Every type of paging ends here.
    fn conclude(mut self, PageResult { listing, next, may_skip, fix, end }: PageResult) -> Result<Page> {
        self.completeness.record_rows(&listing, &self.source.definition.key);
        let coverage = match next {
            Some(_) => None,
            None => Some(self.completeness.finish(end).map_err(|truncated| match truncated.by_count {
                false => truncated.error(&listing, &fix),
                // Some sources count all their rows whatever `since` is. Only a read of everything can tell.
                true if self.is_incremental => {
                    RemoteError { fault: Fault::PositionLost, ..truncated.error(&listing, &fix) }
                }
                true if end == End::Unpaged => truncated.error(&listing, &format!("{fix}; {OTHER_TOTAL_UNPAGED}")),
                true => truncated.error(&listing, &format!("{fix}; {OTHER_TOTAL}")),
            })?),
        };
        let goes_on = matches!(coverage, None | Some(Coverage::Short));
        let cursor = goes_on.then_some(ListCursor { paging_state: next, completeness: self.completeness });
        Ok(paging::page(listing, cursor, may_skip || coverage == Some(Coverage::Unsure)))
    }

    async fn whole(&mut self) -> Result<PageResult> {
        let (listing, hints) = self.fetch(None).await?;
        let example = match (&hints.link, &hints.cursor) {
            (Some(_), _) => "{type: next_link}",
            (None, Some(_)) => "{type: cursor, param: cursor, path: meta.next_cursor}",
            (None, None) => "{type: page, param: page}",
        };
        self.record_hints(&listing, hints);
        let fix = format!("the source has no `paging`; add it, as in `paging: {example}`");
        Ok(PageResult { end: End::Unpaged, ..PageResult::last(listing, false, fix) })
    }

    async fn by_key(&mut self, param: &str) -> Result<PageResult> {
        const FIX: &str = "check the `type` and `param` of `paging`";
        let (mut after, sent) = self.after()?;
        let asked = sent.as_deref().map(|value| (param, value));
        let listing = self.listing_or_nothing(self.send(asked).await?, asked, true, after.was_short).await?;
        let hints = self.hints(&listing)?;
        self.record_hints(&listing, hints);
        let end = |listing| Ok(PageResult { end: End::Exhausted, ..PageResult::last(listing, false, FIX) });
        let key = |index: usize| json::key_of(&listing.reply, &self.source.definition.key, &listing.rows[index]);
        let keys = paging::sample(listing.rows.len()).map(key).collect::<Result<Vec<_>, _>>()?;
        let Some((last, _)) = keys.last() else { return end(listing) };
        if sent.as_deref() == Some(last.as_str()) {
            let first_page_again = after.pages == 1 && listing.rows.len() >= after.widest;
            if first_page_again && self.may_be_full(&listing) {
                return Err(ignored(&listing, param));
            }
            return end(listing);
        }
        let numbers: Vec<i64> =
            keys.iter().filter_map(|(_, fields)| fields[&self.source.definition.key[0]].as_i64()).collect();
        let order = if numbers.len() == keys.len() {
            Order::of_numbers(&numbers)
        } else {
            Order::of_texts(&keys.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>())
        };
        if order == Order::Unsorted {
            let cause = "the rows are not in key order, which `key` paging needs; have `list` sort them";
            return Err(listing.reply.malformed(cause));
        }
        self.remember(&mut after, &listing, last.as_str())?;
        Ok(PageResult::new(listing, Some(after), order == Order::Unclear, FIX))
    }

    async fn by_cursor(&mut self, param: &str, path: &[String]) -> Result<PageResult> {
        let (mut after, sent) = self.after()?;
        let (listing, hints) = self.fetch(sent.as_deref().map(|value| (param, value))).await?;
        let (may_skip, fix) = (self.may_skip(&listing), no_next_at(Some(path)));
        let next = json::at(&listing.envelope, path).filter(|next| !is_end(next) && !hints.says_no_more());
        self.record_hints(&listing, hints);
        let next = match next {
            None => return Ok(PageResult::last(listing, may_skip, fix)),
            Some(Value::Array(_) | Value::Object(_) | Value::Bool(_)) => {
                return Err(listing.reply.malformed(format!("`{}` is neither text nor a number", path.join("."))));
            }
            Some(next) => json::plain(next),
        };
        // Some sources mark the end by handing the same cursor back with no rows.
        if listing.rows.is_empty() && sent.as_ref() == Some(&next) {
            return Ok(PageResult { end: End::Exhausted, ..PageResult::last(listing, may_skip, fix) });
        }
        self.remember(&mut after, &listing, &next)?;
        after.idle.visit(&listing)?;
        Ok(PageResult::new(listing, Some(after), may_skip, fix))
    }

    async fn by_link(&mut self, path: Option<&[String]>) -> Result<PageResult> {
        let client = &self.source.client;
        let mut links: Links = paging::decode(self.paging_state.as_ref())?.unwrap_or_default();
        if let Some(link) = links.wanted(client)? {
            self.call.url = link;
        }
        let (mut listing, hints) = self.fetch(None).await?;
        let next = hints.next_link(&listing, path)?;
        let next = next.map(|link| client.resolve(&listing.reply, &listing.reply.url, &link)).transpose()?;
        if links.wants_new_page() {
            self.record_hints(&listing, hints);
        }
        let more = links.advance(client, &mut listing, &self.source.definition.key, next)?;
        let may_skip = self.may_skip(&listing);
        Ok(PageResult::new(listing, more.then_some(links), may_skip, no_next_at(path)))
    }

    fn after(&self) -> Result<(AfterCursor, Option<String>)> {
        let after: AfterCursor = paging::decode(self.paging_state.as_ref())?.unwrap_or_default();
        let sent = after.value.as_ref().map(|value| self.source.client.scrubber.unmask(value));
        Ok((after, sent))
    }

    fn remember(&self, after: &mut AfterCursor, listing: &Listing, value: &str) -> Result<()> {
        let value_again = after.value.replace(self.source.client.scrubber.mask(value)) == after.value;
        if value_again || after.guard.visit(fingerprint(value)) > 0 {
            return Err(listing.reply.malformed("the paging loops: it leads to a page that was read before"));
        }
        after.was_short = if after.pages == 0 { !self.may_be_full(listing) } else { listing.rows.len() < after.widest };
        after.pages += 1;
        after.widest = after.widest.max(listing.rows.len());
        Ok(())
    }

    async fn fetch(&self, param: Option<(&str, &str)>) -> Result<(Listing, PageHints)> {
        let listing = self.listing_or_nothing(self.send(param).await?, param, false, false).await?;
        let hints = self.hints(&listing)?;
        Ok((listing, hints))
    }

    /// A 4xx says nothing about the list, so the previous page's hints stay.
    fn record_hints(&mut self, listing: &Listing, hints: PageHints) {
        if !listing.reply.status.is_client_error() {
            self.completeness.record_hints(hints);
        }
    }

    async fn send(&self, param: Option<(&str, &str)>) -> Result<Reply> {
        self.source.client.send(with_param(self.call.clone(), param)).await
    }

    async fn send_for_all(&self, param: Option<(&str, &str)>) -> Result<Reply> {
        self.source.client.send(with_param(first_call(self.source, &self.scope_of_all)?, param)).await
    }

    /// Treats an error reply as an empty page if the source means it so. `is_guess` says that no reply has named this
    /// page.
    async fn listing_or_nothing(
        &self,
        mut reply: Reply,
        param: Option<(&str, &str)>,
        is_guess: bool,
        follows_short_page: bool,
    ) -> Result<Listing> {
        let is_first = self.paging_state.is_none();
        if !is_first && empty::may_be_past_end(&reply) && self.completeness.has_all() {
            return Ok(Listing::empty(reply));
        }
        if empty::denies_page(&reply) && if is_first { self.is_incremental } else { is_guess } {
            // A proxy may give this reply to everything. So the full list must work, and the error must then come
            // again.
            self.listing(self.send_for_all(param.filter(|_| is_first)).await?, Expected::Rows)?;
            reply = self.send(param).await?;
            if empty::denies_page(&reply) {
                return Ok(Listing::empty(reply));
            }
        }
        let expected = match (follows_short_page, self.is_incremental || !is_first) {
            (true, _) => Expected::Nothing,
            (false, true) => Expected::PerhapsNothing,
            (false, false) => Expected::Rows,
        };
        let listing = self.listing(reply, expected)?;
        let ends_unannounced = !is_first && listing.rows.is_empty() && !self.completeness.has_all();
        if ends_unannounced && EndMessage::of(&listing.reply) == EndMessage::Limit {
            let cause = format!("the page tells of a limit; {NO_END}");
            return Err(listing.reply.error_with_body(Fault::Malformed, cause));
        }
        Ok(listing)
    }

    /// Where rows are expected, a reply without a list is an empty page only if it states a count of 0.
    fn listing(&self, reply: Reply, expected: Expected) -> Result<Listing> {
        let may_be_nothing = expected != Expected::Rows;
        if reply.status == 304 && self.is_incremental {
            return Ok(Listing::empty(reply));
        }
        let reply = reply.success()?;
        if reply.status == 204 {
            return Ok(Listing::empty(reply));
        }
        let passed_ok = self.source.list.check_ok(&reply, &self.scope)?;
        let path = self.path();
        if let Some(envelope) = empty::without_rows(&reply, &path) {
            let hints = PageHints::of(&reply, &envelope, &[&path], 0);
            let is_empty = hints.says_none()
                || (expected == Expected::Nothing && empty::is_silent(&envelope))
                || (may_be_nothing
                    && (empty::is_blank(&envelope, &path) || hints.says_no_more() || self.completeness.has_all()));
            let says_so = may_be_nothing && EndMessage::of(&reply) == EndMessage::NoMore;
            if is_empty && !says_so && !passed_ok {
                body_errors::check_read(&reply, &envelope, &[&path])?;
            }
            if is_empty || says_so {
                return Ok(Listing { reply, rows: Vec::new(), envelope });
            }
        }
        Listing::of(reply, &[&path], passed_ok)
    }

    /// With `paging.total`, no other count is heeded.
    fn hints(&self, listing: &Listing) -> Result<PageHints> {
        let Listing { reply, rows, envelope } = listing;
        let mut hints = PageHints::of(reply, envelope, &[&self.path()], rows.len());
        let Some(written) = self.source.definition.paging.as_ref().and_then(|paging| paging.total.as_ref()) else {
            return Ok(hints);
        };
        let total = template(written)?;
        let names = if let Reads::Fields(names) = total.reads("headers") { names } else { Default::default() };
        let headers: Value = names.iter().filter_map(|name| Some((name, reply.header(name.as_str())?))).collect();
        let status = Value::from(reply.status.as_u16());
        let scope = Scope::new().with("response", envelope).with("headers", &headers).with("status", &status);
        let stated = total.value(&scope).map_err(|error| reply.malformed(format!("`paging.total`: {error}")))?;
        let value = json::plain(&stated).parse().ok();
        if value.is_none() && !stated.is_null() {
            return Err(reply.malformed(format!("`paging.total` is {stated}, which is no count of rows")));
        }
        hints.total = value.map(|value| Count { name: "paging.total".into(), value, may_be_amount: false });
        hints.pages = None;
        Ok(hints)
    }

    fn path(&self) -> Vec<&str> {
        self.source.definition.rows.iter().map(String::as_str).collect()
    }

    fn size(&self) -> Option<u32> {
        self.source.definition.paging.as_ref()?.size
    }

    fn may_be_full(&self, listing: &Listing) -> bool {
        self.size().is_none_or(|size| listing.rows.len() >= size as usize)
    }

    /// A read whose rows all came in one reply has passed over none.
    fn may_skip(&self, listing: &Listing) -> bool {
        self.paging_state.is_some() && !listing.rows.is_empty()
    }
}

fn with_param(mut call: Call, param: Option<(&str, &str)>) -> Call {
    if let Some((name, value)) = param {
        urls::set_param(&mut call.url, name, value);
    }
    call
}

fn no_next_at(path: Option<&[String]>) -> String {
    let place = path.map_or_else(|| "the usual places".into(), |path| format!("`{}`", path.join(".")));
    format!(
        "the next page is not at {place}; check the `type` and `path` of `paging`, or, if the source gives only so \
         many rows in this way, page by `key`"
    )
}

fn ignored(listing: &Listing, param: &str) -> RemoteError {
    listing.reply.malformed(format!(
        "the source gives its first page again, so it seems to ignore `{param}`; check the `param` of `paging`, \
         or, if that page is the whole list, set a larger `size` or remove `paging`"
    ))
}
