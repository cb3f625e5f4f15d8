//! Reads a list, in each type of paging.

use erpsync_config::Scope;
use erpsync_core::config::PagingStyle;
use erpsync_core::connector::{Page, RemoteError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::totals::{self, Tally};
use super::{RestSource, next};
use crate::http::{Call, Masked, Reply, urls};
use crate::json::{self, Listing};
use crate::paging::{self, IdleGuard, Links, LoopGuard, Order, Positions, Progress, fingerprint};

/// One step of a read: the request for its first page, and the values that went into it.
struct Read<'a> {
    source: &'a RestSource,
    call: Call,
    scope: Scope<'a>,
    cursor: Option<&'a Value>,
}

/// The cursor of `key` and `cursor` paging.
#[derive(Default, Serialize, Deserialize)]
struct After {
    value: Option<Masked>,
    pages: u64,
    widest: usize,
    guard: LoopGuard,
    idle: IdleGuard,
}

/// The cursor of `offset` and `page` paging.
#[derive(Serialize, Deserialize)]
struct Counted {
    positions: Positions,
    tally: Tally,
}

pub(super) async fn read_page(
    source: &RestSource,
    scope: Scope<'_>,
    cursor: Option<&Value>,
) -> Result<Page, RemoteError> {
    let mut read = Read { source, call: source.list.call(&source.client, &scope, None)?, scope, cursor };
    let Some(paging) = &source.definition.paging else { return read.whole().await };
    if let (Some(param), Some(size)) = (&paging.size_param, paging.size) {
        urls::set_param(&mut read.call.url, param, &size.to_string());
    }
    match &paging.style {
        PagingStyle::Offset { param } => read.by_position(param, None).await,
        PagingStyle::Page { param, start } => read.by_position(param, Some(*start)).await,
        PagingStyle::Key { param } => read.by_key(param).await,
        PagingStyle::Cursor { param, path } => read.by_cursor(param, path).await,
        PagingStyle::NextLink { path } => read.by_link(path.as_deref()).await,
    }
}

impl Read<'_> {
    async fn whole(self) -> Result<Page, RemoteError> {
        let listing = self.listing(self.send(None).await?)?;
        if next::more_follows(&listing.reply, &listing.envelope) {
            return Err(listing.reply.malformed(
                "the reply points to a next page, but the source has no `paging`; add it, as in `paging: {type: next_link}`",
            ));
        }
        if let Some(sign) = totals::sign_of_more(&listing) {
            return Err(listing.reply.malformed(format!(
                "the reply is a part of the list ({sign}), but the source has no `paging`; \
                 add it, as in `paging: {{type: page, param: page}}`"
            )));
        }
        Ok(listing.reply.page(listing.rows))
    }

    /// By page number if there is a `first_page`, else by offset.
    async fn by_position(self, param: &str, first_page: Option<u64>) -> Result<Page, RemoteError> {
        let fresh = || if first_page.is_some() { Positions::pages() } else { Positions::offsets() };
        let Counted { mut positions, mut tally } =
            paging::decode(self.cursor)?.unwrap_or_else(|| Counted { positions: fresh(), tally: Tally::default() });
        let position = positions.wanted().saturating_add(first_page.unwrap_or(0));
        let reply = self.send(Some((param, &position.to_string()))).await?;
        let no_such_page = first_page.is_some() && matches!(reply.status.as_u16(), 400 | 404);
        let mut listing = if no_such_page && positions.may_be_past_end(self.size()) {
            Listing::empty(reply)
        } else {
            self.listing(reply)?
        };
        let may_be_full = self.may_be_full(&listing);
        let progress = positions.advance(&mut listing, &self.source.definition.key, may_be_full)?;
        tally.add(&listing);
        let mend = match first_page {
            Some(1..) => "if it numbers its pages from 0, set `start: 0` in `paging`; or else check `param`",
            _ => "check the `type` and `param` of `paging`",
        };
        let next = match progress {
            Progress::More => Some(Counted { positions, tally }),
            Progress::End => tally.require_all(&listing, mend).map(|()| None)?,
            Progress::Ignored => return Err(ignored(&listing, param)),
        };
        Ok(self.page_that_may_skip(listing, next))
    }

    async fn by_key(self, param: &str) -> Result<Page, RemoteError> {
        let (mut after, sent, listing) = self.fetch_after(param).await?;
        let key = |index: usize| json::key_of(&listing.reply, &self.source.definition.key, &listing.rows[index]);
        let keys = paging::sample(listing.rows.len()).map(key).collect::<Result<Vec<_>, _>>()?;
        let Some((last, _)) = keys.last() else { return Ok(listing.reply.page(listing.rows)) };
        if sent.as_deref() == Some(last.as_str()) {
            let first_page_again = after.pages == 1 && listing.rows.len() >= after.widest;
            if first_page_again && (self.may_be_full(&listing) || totals::sign_of_more(&listing).is_some()) {
                return Err(ignored(&listing, param));
            }
            return Ok(listing.reply.page(listing.rows));
        }
        let numbers: Vec<i64> =
            keys.iter().filter_map(|(_, fields)| fields[&self.source.definition.key[0]].as_i64()).collect();
        let order = if numbers.len() == keys.len() {
            Order::of_numbers(&numbers)
        } else {
            Order::of_texts(&keys.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>())
        };
        if order == Order::Unsorted {
            return Err(listing
                .reply
                .malformed("the rows are not in key order, which `key` paging needs; have `list` sort them"));
        }
        self.remember(&mut after, &listing, last.as_str())?;
        Ok(paging::page(listing, Some(after), order == Order::Unclear))
    }

    async fn by_cursor(self, param: &str, path: &[String]) -> Result<Page, RemoteError> {
        let (mut after, sent, listing) = self.fetch_after(param).await?;
        let goes_on = |next: &&Value| !next::is_end(next) && !next::says_no_more(&listing.envelope);
        let next = match json::at(&listing.envelope, path).filter(goes_on) {
            None => return self.last_page(listing, path),
            Some(Value::Array(_) | Value::Object(_) | Value::Bool(_)) => {
                return Err(listing.reply.malformed(format!("`{}` is neither text nor a number", path.join("."))));
            }
            Some(next) => json::plain(next),
        };
        // Some sources mark the end by handing the same cursor back with no rows.
        if listing.rows.is_empty() && sent.as_ref() == Some(&next) {
            return Ok(listing.reply.page(listing.rows));
        }
        self.remember(&mut after, &listing, &next)?;
        after.idle.visit(&listing)?;
        Ok(self.page_that_may_skip(listing, Some(after)))
    }

    async fn by_link(mut self, path: Option<&[String]>) -> Result<Page, RemoteError> {
        let client = &self.source.client;
        let mut links: Links = paging::decode(self.cursor)?.unwrap_or_default();
        if let Some(link) = links.wanted(client)? {
            self.call.url = link;
        }
        let mut listing = self.listing(self.send(None).await?)?;
        let next = next::link(&listing.reply, &listing.envelope, path)?;
        let next = next.map(|link| client.resolve(&listing.reply, &listing.reply.url, link)).transpose()?;
        if next.is_none() && self.cursor.is_none() {
            return self.last_page(listing, path.unwrap_or_default());
        }
        let more = links.advance(client, &mut listing, &self.source.definition.key, next)?;
        Ok(self.page_that_may_skip(listing, more.then_some(links)))
    }

    /// Nothing is at `path`, which must not pass for the end if it is merely misspelt.
    fn last_page(&self, listing: Listing, path: &[String]) -> Result<Page, RemoteError> {
        let sign = totals::sign_of_more(&listing).filter(|_| self.cursor.is_none());
        if sign.is_some() || next::more_follows(&listing.reply, &listing.envelope) {
            let sign = sign.map(|sign| format!(" ({sign})")).unwrap_or_default();
            let place = if path.is_empty() { "the usual places".into() } else { format!("`{}`", path.join(".")) };
            let cause =
                format!("the reply says that more follows{sign}, but not at {place}; check the `path` of `paging`");
            return Err(listing.reply.malformed(cause));
        }
        Ok(self.page_that_may_skip(listing, None::<()>))
    }

    async fn fetch_after(&self, param: &str) -> Result<(After, Option<String>, Listing), RemoteError> {
        let after: After = paging::decode(self.cursor)?.unwrap_or_default();
        let sent = after.value.as_ref().map(|value| self.source.client.scrubber.unmask(value));
        let listing = self.listing(self.send(sent.as_deref().map(|value| (param, value))).await?)?;
        Ok((after, sent, listing))
    }

    fn remember(&self, after: &mut After, listing: &Listing, value: &str) -> Result<(), RemoteError> {
        let value_again = after.value.replace(self.source.client.scrubber.mask(value)) == after.value;
        if value_again || after.guard.visit(fingerprint(value)) > 0 {
            return Err(listing.reply.malformed("the paging loops: it leads to a page that was read before"));
        }
        after.pages += 1;
        after.widest = after.widest.max(listing.rows.len());
        Ok(())
    }

    async fn send(&self, param: Option<(&str, &str)>) -> Result<Reply, RemoteError> {
        let mut call = self.call.clone();
        if let Some((name, value)) = param {
            urls::set_param(&mut call.url, name, value);
        }
        self.source.client.send(call).await
    }

    fn listing(&self, reply: Reply) -> Result<Listing, RemoteError> {
        let reply = reply.success()?;
        if reply.status == 204 {
            return Ok(Listing::empty(reply));
        }
        let vouched = self.source.list.vouches_for(&reply, &self.scope)?;
        let path: Vec<_> = self.source.definition.rows.iter().map(String::as_str).collect();
        Listing::of(reply, &[&path], vouched)
    }

    fn size(&self) -> Option<u32> {
        self.source.definition.paging.as_ref()?.size
    }

    fn may_be_full(&self, listing: &Listing) -> bool {
        self.size().is_none_or(|size| listing.rows.len() >= size as usize)
    }

    /// A read whose rows all came in one reply has passed over none.
    fn page_that_may_skip(&self, listing: Listing, next: Option<impl Serialize>) -> Page {
        let may_skip = self.cursor.is_some() && !listing.rows.is_empty();
        paging::page(listing, next, may_skip)
    }
}

fn ignored(listing: &Listing, param: &str) -> RemoteError {
    listing.reply.malformed(format!(
        "the source gives its first page again, so it seems to ignore `{param}`; check the `param` of `paging`, \
         or, if that page is the whole list, set a larger `size` or remove `paging`"
    ))
}
