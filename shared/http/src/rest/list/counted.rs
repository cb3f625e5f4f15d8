//! Paging by offset or page number: where it starts, and what ends it.

use std::collections::HashSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::end_message::EndMessage;
use super::findings::Finding;
use super::{Expected, ListRead, NO_END, PageResult, empty, ignored};
use crate::paging::{self, End, Fingerprint, MAX_IDLE_PAGES, Positions, Progress};
use crate::{Fault, Listing, Result};

/// How many empty pages are skipped when only a count or a link says that more follows.
const PAGES_LOOKED_AHEAD: u32 = 25;
const FINDING_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Many sources fail on page 0, but one may also have failed by chance.
const GUESS_LASTS: SignedDuration = SignedDuration::from_hours(1);

#[derive(Serialize, Deserialize)]
struct PositionCursor {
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
pub(super) enum Numbering {
    Rows,
    /// With the first page's number, if the configuration states it.
    Pages(Option<u64>),
}

impl ListRead<'_> {
    pub(super) async fn by_position(&mut self, param: &str, unit: Numbering) -> Result<PageResult> {
        let mut at = match (paging::decode(self.paging_state.as_ref())?, unit) {
            (Some(at), _) => at,
            (None, Numbering::Rows) => PositionCursor { first: 0, positions: Positions::offsets(), refused: None },
            (None, Numbering::Pages(stated)) => {
                let first = if let Some(first) = stated { first } else { self.first_page(param).await? };
                PositionCursor { first, positions: Positions::pages(), refused: None }
            }
        };
        let mut listing = self.fetch_position(param, &mut at).await?;
        let may_be_full = self.may_be_full(&listing);
        let goes_on = match at.positions.advance(&mut listing, &self.source.definition.key, may_be_full)? {
            Progress::More => true,
            Progress::End => self.looks_further(&mut at).await,
            Progress::Ignored => return Err(ignored(&listing, param)),
        };
        let mut fix = match unit {
            Numbering::Pages(Some(1..)) => {
                "if it numbers its pages from 0, set `start: 0` in `paging`; or else check `param`"
            }
            _ => "check the `type` and `param` of `paging`",
        }
        .to_owned();
        if let Some(Refused { status, page, .. }) = at.refused {
            fix = format!("the source answers {status} to `{param}={page}`; {fix}");
        }
        let end =
            if at.refused.is_some_and(|refused| !refused.was_expected) { End::NoNextPage } else { End::Exhausted };
        let may_skip = self.may_skip(&listing);
        Ok(PageResult { end, ..PageResult::new(listing, goes_on.then_some(at), may_skip, fix) })
    }

    async fn fetch_position(&mut self, param: &str, at: &mut PositionCursor) -> Result<Listing> {
        let number = |at: &PositionCursor| at.positions.wanted().saturating_add(at.first);
        let mut reply = self.send(Some((param, &number(at).to_string()))).await?;
        // After a short page any refusal would pass for the end, so there this one must give its reason.
        if at.positions.tries_overlap()
            && matches!(reply.status.as_u16(), 400 | 422)
            && (EndMessage::of(&reply) == EndMessage::Misaligned || !at.positions.may_be_past_end(self.size()))
        {
            at.positions.stop_overlapping();
            reply = self.send(Some((param, &number(at).to_string()))).await?;
        }
        let (page, is_new) = (number(at), at.positions.wants_new_page());
        let is_behind_rows = at.positions.wanted() > 0 && !at.positions.overlaps();
        let follows_short_page = is_behind_rows && at.positions.may_be_past_end(self.size());
        if is_behind_rows && empty::may_be_past_end(&reply) {
            let was_expected =
                self.completeness.has_all() || (follows_short_page && EndMessage::of(&reply) != EndMessage::Limit);
            if was_expected || empty::denies_page(&reply) {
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
            self.completeness.record_hints(self.hints(&listing)?);
        }
        match at.refused.take_if(|_| is_new) {
            Some(Refused { status, page: lost, .. }) if lost < page && !listing.rows.is_empty() => {
                let cause = format!("the source has rows here, but answers {status} to `{param}={lost}` before them");
                Err(listing.reply.error(Fault::Unclear, cause))
            }
            _ => Ok(listing),
        }
    }

    /// After a page with no new rows: whether to read on beyond it.
    async fn looks_further(&self, at: &mut PositionCursor) -> bool {
        let (completeness, idle) = (&self.completeness, at.positions.idle_pages());
        let goes_on = match at.refused {
            Some(Refused { was_expected: true, .. }) => false,
            Some(_) if completeness.flags_more() || completeness.links_on() => false,
            // Only the error suggests the end. It must be repeatable, and the following page must fail too.
            Some(_) if idle == 0 => {
                at.positions.ask_again();
                return true;
            }
            Some(_) => idle == 1,
            None if completeness.flags_more() => idle < MAX_IDLE_PAGES,
            None if completeness.counts_beyond(at.positions.room()) => idle < PAGES_LOOKED_AHEAD,
            None => completeness.links_on() && !completeness.has_all() && self.may_trust_link(idle).await,
        };
        if goes_on {
            at.positions.pass_over();
        }
        goes_on
    }

    async fn may_trust_link(&self, idle: u32) -> bool {
        let (finding_store, now) = (&self.source.finding_store, self.source.client.clock.now());
        if idle == PAGES_LOOKED_AHEAD {
            finding_store.keep(Finding::LinksWithoutEnd, now + FINDING_LASTS).await;
        }
        idle < PAGES_LOOKED_AHEAD && !finding_store.findings(now).await.contains(&Finding::LinksWithoutEnd)
    }

    /// A source counts from 0 if its page 0 has rows, and they are not those of page 1.
    async fn first_page(&self, param: &str) -> Result<u64> {
        let (finding_store, now) = (&self.source.finding_store, self.source.client.clock.now());
        let known = finding_store.findings(now).await;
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
            let finding = if from_zero { Finding::CountsFromZero } else { Finding::CountsFromOne };
            finding_store.keep(finding, now + lasts).await;
        }
        Ok(u64::from(!from_zero))
    }

    /// Of the whole list, since the changes may be none.
    async fn keys_on_page(&self, param: &str, page: &str) -> Result<HashSet<Fingerprint>> {
        let reply = self.send_for_all(Some((param, page))).await?;
        if empty::may_be_past_end(&reply) {
            return Ok(HashSet::new());
        }
        let listing = self.listing(reply, Expected::Nothing)?;
        Ok(listing.rows.iter().map(|row| paging::key_fingerprint(&listing, &self.source.definition.key, row)).collect())
    }
}
