//! Paging by offset or page number: where it starts, and what ends it.

use std::collections::HashSet;

use erpsync_core::Key;
use erpsync_core::connector::{Fault, RemoteError};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::memory::Finding;
use super::wording::Says;
use super::{Expected, NO_END, Read, Step, ignored, nothing};
use crate::json::{self, Listing};
use crate::paging::{self, End, MAX_IDLE_PAGES, Positions, Progress};

/// How many pages without rows are passed on the word of a count or a link alone.
const PAGES_LOOKED_AHEAD: u32 = 25;
const FINDING_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Many sources fail on page 0, but one may also have failed by chance.
const GUESS_LASTS: SignedDuration = SignedDuration::from_hours(1);

#[derive(Serialize, Deserialize)]
struct Counted {
    /// The number of the first page, or 0 for offsets.
    first: u64,
    positions: Positions,
    refused: Option<Refused>,
}

/// The source has refused the furthest page.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Refused {
    status: u16,
    page: u64,
    /// Whether the page before was short, or said that it was the last.
    was_expected: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Rows,
    /// With the first page's number, if the configuration states it.
    Pages(Option<u64>),
}

impl Read<'_> {
    pub(super) async fn by_position(&mut self, param: &str, unit: Unit) -> Result<Step, RemoteError> {
        let mut at = match (paging::decode(self.way.as_ref())?, unit) {
            (Some(at), _) => at,
            (None, Unit::Rows) => Counted { first: 0, positions: Positions::offsets(), refused: None },
            (None, Unit::Pages(stated)) => {
                let first = if let Some(first) = stated { first } else { self.first_page(param).await? };
                Counted { first, positions: Positions::pages(), refused: None }
            }
        };
        let mut listing = self.fetch_position(param, &mut at).await?;
        let may_be_full = self.may_be_full(&listing);
        let goes_on = match at.positions.advance(&mut listing, &self.source.definition.key, may_be_full)? {
            Progress::More => true,
            Progress::End => self.looks_further(&mut at).await,
            Progress::Ignored => return Err(ignored(&listing, param)),
        };
        let mut mend = match unit {
            Unit::Pages(Some(1..)) => {
                "if it numbers its pages from 0, set `start: 0` in `paging`; or else check `param`"
            }
            _ => "check the `type` and `param` of `paging`",
        }
        .to_owned();
        if let Some(Refused { status, page, .. }) = at.refused {
            mend = format!("the source answers {status} to `{param}={page}`; {mend}");
        }
        let end = if at.refused.is_some_and(|refused| !refused.was_expected) { End::NoWayOn } else { End::Exhausted };
        let may_skip = self.may_skip(&listing);
        Ok(Step { end, ..Step::new(listing, goes_on.then_some(at), may_skip, mend) })
    }

    async fn fetch_position(&mut self, param: &str, at: &mut Counted) -> Result<Listing, RemoteError> {
        let number = |at: &Counted| at.positions.wanted().saturating_add(at.first);
        let mut reply = self.send(Some((param, &number(at).to_string()))).await?;
        if at.positions.tries_overlap() && matches!(reply.status.as_u16(), 400 | 422) {
            // After a short page any refusal would pass for the end, so there this one must give its reason.
            if Says::of(&reply) == Says::Misaligned || !at.positions.may_be_past_end(self.size()) {
                at.positions.stop_overlapping();
                reply = self.send(Some((param, &number(at).to_string()))).await?;
            }
        }
        let (page, is_new) = (number(at), at.positions.wants_new_page());
        let is_behind_rows = at.positions.wanted() > 0 && !at.positions.overlaps();
        let follows_short_page = is_behind_rows && at.positions.may_be_past_end(self.size());
        if is_behind_rows && nothing::may_be_past_end(&reply) {
            let was_expected = self.tally.has_all() || (follows_short_page && Says::of(&reply) != Says::Limit);
            if was_expected || nothing::denies_page(&reply) {
                let refused = Refused { status: reply.status.as_u16(), page, was_expected };
                at.refused = at.refused.filter(|first| first.page <= page).or(Some(refused));
                return Ok(Listing::empty(reply));
            }
            let mut error = reply.failure();
            error.message += &format!("; {NO_END}");
            return Err(error);
        }
        let listing =
            self.listing_or_nothing(reply, Some((param, &page.to_string())), false, follows_short_page).await?;
        // After a refusal, the page before is the furthest that says anything.
        if is_new || at.refused.is_some() {
            self.tally.hear(self.signs(&listing)?);
        }
        match at.refused.take_if(|_| is_new) {
            Some(Refused { status, page: lost, .. }) if lost < page && !listing.rows.is_empty() => {
                let cause = format!("the source has rows here, but answers {status} to `{param}={lost}` before them");
                Err(listing.reply.error(Fault::Unclear, cause))
            }
            _ => Ok(listing),
        }
    }

    /// A page has brought nothing new. Gives whether the read goes on behind it all the same.
    async fn looks_further(&self, at: &mut Counted) -> bool {
        let (tally, idle) = (&self.tally, at.positions.idle_pages());
        let goes_on = match at.refused {
            Some(Refused { was_expected: true, .. }) => false,
            Some(_) if tally.flags_more() || tally.links_on() => false,
            // Nothing but the refusal tells of the end. It must come again, and for the page after too.
            Some(_) if idle == 0 => {
                at.positions.ask_again();
                return true;
            }
            Some(_) => idle == 1,
            None if tally.flags_more() => idle < MAX_IDLE_PAGES,
            None if tally.counts_beyond(at.positions.room()) => idle < PAGES_LOOKED_AHEAD,
            None => tally.links_on() && !tally.has_all() && self.may_trust_link(idle).await,
        };
        if goes_on {
            at.positions.pass_over();
        }
        goes_on
    }

    async fn may_trust_link(&self, idle: u32) -> bool {
        let (memory, now) = (&self.source.memory, self.source.client.clock.now());
        if idle == PAGES_LOOKED_AHEAD {
            memory.keep(Finding::LinksWithoutEnd, now + FINDING_LASTS).await;
        }
        idle < PAGES_LOOKED_AHEAD && !memory.findings(now).await.contains(&Finding::LinksWithoutEnd)
    }

    /// A source counts from 0 if its page 0 has rows, and they are not those of page 1.
    async fn first_page(&self, param: &str) -> Result<u64, RemoteError> {
        let (memory, now) = (&self.source.memory, self.source.client.clock.now());
        let known = memory.findings(now).await;
        if known.contains(&Finding::CountsFromZero) || known.contains(&Finding::CountsFromOne) {
            return Ok(u64::from(known.contains(&Finding::CountsFromOne)));
        }
        let (zero, lasts) = match self.keys_on_page(param, "0").await {
            Ok(keys) => (keys, FINDING_LASTS),
            Err(error) if error.fault.may_concern_one_record() => (HashSet::new(), GUESS_LASTS),
            Err(error) => return Err(error),
        };
        let one = self.keys_on_page(param, "1").await?;
        let from_zero = !zero.is_empty() && 2 * one.intersection(&zero).count() <= one.len();
        if from_zero || !one.is_empty() {
            memory.keep(if from_zero { Finding::CountsFromZero } else { Finding::CountsFromOne }, now + lasts).await;
        }
        Ok(u64::from(!from_zero))
    }

    /// Of the whole list, since the changes may be none.
    async fn keys_on_page(&self, param: &str, page: &str) -> Result<HashSet<Key>, RemoteError> {
        let reply = self.send_for_all(Some((param, page))).await?;
        if nothing::may_be_past_end(&reply) {
            return Ok(HashSet::new());
        }
        let listing = self.listing(reply, Expected::Nothing)?;
        listing.rows.iter().map(|row| Ok(json::key_of(&listing.reply, &self.source.definition.key, row)?.0)).collect()
    }
}
