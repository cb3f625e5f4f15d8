//! Keyset paging, which shifting rows cannot upset, and the check that the service really supports it.
//!
//! A service that ignores `$filter` shows that by returning earlier rows. One that ignores `$orderby` may not show it
//! at all, as the collation of text is its own. So a read ends only when the service, asked for its highest key, names
//! the key that the read ended on.

use serde::{Deserialize, Serialize};
use url::Url;

use super::ODataSource;
use super::query::LiteralTypes;
use crate::paging::{self, Fingerprint, IdleGuard, Links, LoopGuard, fingerprint};
use crate::{Key, Listing, Masked, Result, json, urls};

const TAIL: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Keyset {
    step: Phase,
    /// The last key, as the service ordered them.
    last: Option<Key>,
    /// The last few keys before it.
    tail: Vec<Fingerprint>,
    rows: u64,
    widest: usize,
    /// The rows that the present request and its links have given.
    in_chain: u64,
    /// Whether some request has relied on the order.
    filtered: bool,
    /// Whether the service has sent a link other than `$skip`.
    pub(super) has_links: bool,
    keys: LoopGuard,
    links: LoopGuard,
    idle: IdleGuard,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Phase {
    #[default]
    First,
    /// `ge`: the last row comes again, and with it any other row that has its key.
    From,
    /// `gt`, for pages of one row, and when the service has named another key as its highest.
    Past {
        contradicted: bool,
    },
    Link {
        link: Masked,
        holds_key: bool,
    },
    Highest,
}

pub(super) enum Outcome {
    More,
    End,
    /// The service cannot be read by key.
    Failed,
}

impl Keyset {
    pub(super) fn follows_link(&self) -> bool {
        matches!(self.step, Phase::Link { .. })
    }

    pub(super) fn wants_new_page(&self) -> bool {
        self.step != Phase::Highest
    }

    /// A token that does not hold the last key may be an offset in disguise.
    pub(super) fn may_skip(&self) -> bool {
        matches!(self.step, Phase::Link { holds_key: false, .. })
    }

    pub(super) async fn url(&self, source: &ODataSource, mut conditions: Vec<String>) -> Result<Url> {
        if let Phase::Link { link, .. } = &self.step {
            return Links::restore(source.client(), link);
        }
        if let Some(last) = &self.last {
            let literal_types = source.literal_types(None).await?;
            conditions.extend(match self.step {
                Phase::From => Some(literal_types.key_follows(last, "ge")),
                Phase::Past { .. } => Some(literal_types.key_follows(last, "gt")),
                // One row is both the lowest and the highest, in any order.
                _ => (self.rows == 1).then(|| literal_types.key_is_not(last)),
            });
        }
        let (direction, top) = if self.step == Phase::Highest { (" desc", 1) } else { ("", source.page_size) };
        let order = source.key.iter().map(|field| format!("{field}{direction}")).collect::<Vec<_>>();
        let mut url = source.url(&conditions).await?;
        urls::set_param(&mut url, "$orderby", &order.join(","));
        urls::set_param(&mut url, "$top", &top.to_string());
        Ok(url)
    }

    /// A service that refuses `desc` has shown that it reads `$orderby`.
    pub(super) fn after_refusal(&self) -> Outcome {
        if self.step == Phase::Highest && self.rows > 1 { Outcome::End } else { Outcome::Failed }
    }

    /// Takes the reply to [`Self::url`], and leaves in it the rows that are new.
    pub(super) async fn advance(
        &mut self,
        source: &ODataSource,
        listing: &mut Listing,
        next: Option<Url>,
    ) -> Result<Outcome> {
        let key = |index: usize| Ok(json::key_of(&listing.reply, &source.key, &listing.rows[index])?.0);
        let keys = paging::sample(listing.rows.len()).map(key).collect::<Result<Vec<_>>>()?;
        if self.step == Phase::Highest {
            listing.rows.clear();
            return Ok(self.after_highest(keys.first(), next.is_some()));
        }
        let received = listing.rows.len();
        self.in_chain = received as u64 + if self.follows_link() { self.in_chain } else { 0 };
        self.widest = self.widest.max(received);
        self.filtered |= matches!(self.step, Phase::From | Phase::Past { .. });
        let offset = next.as_ref().and_then(paging::offset_in);
        self.has_links |= next.is_some() && offset.as_ref().is_none_or(|(name, _)| name != "skip");
        if received > 0 && !self.is_in_order(&keys, &source.literal_types(Some(listing)).await?) {
            return Ok(Outcome::Failed);
        }
        let boundary = keys.iter().take_while(|key| Some(*key) == self.last.as_ref()).count();
        // Only `ge` asks for the last row again. After a link, a row with its key is another row.
        if boundary == 1 && self.step == Phase::From {
            listing.rows.remove(0);
        }
        let progressed = boundary < keys.len();
        if progressed && !self.record_keys(&keys, listing.rows.len()) {
            return Ok(Outcome::Failed);
        }
        let counts_rows = offset.is_some_and(|(name, value)| name != "skiptoken" || value == self.in_chain);
        match next.filter(|_| !(counts_rows && progressed)) {
            Some(link) => self.follow(source, listing, &link),
            None => Ok(self.without_link(progressed, counts_rows, source.page_size)),
        }
    }

    fn is_in_order(&self, keys: &[Key], literal_types: &LiteralTypes) -> bool {
        let repeats_allowed = !matches!(self.step, Phase::Past { .. });
        let mut new = keys.iter().skip_while(|key| repeats_allowed && Some(*key) == self.last.as_ref());
        let from_before =
            new.any(|key| Some(key) == self.last.as_ref() || self.tail.contains(&fingerprint(key.as_str())));
        !from_before && self.last.iter().chain(keys).is_sorted_by(|a, b| !literal_types.is_after(a, b))
    }

    /// Returns `false` if the read has been at this key before.
    fn record_keys(&mut self, keys: &[Key], rows: usize) -> bool {
        let Some((last, before)) = keys.split_last() else { return true };
        let earlier = self.last.iter().chain(before).filter(|key| *key != last);
        self.tail.extend(earlier.map(|key| fingerprint(key.as_str())));
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        self.last = Some(last.clone());
        self.rows += rows as u64;
        self.keys.visit(fingerprint(last.as_str())) == 0
    }

    fn follow(&mut self, source: &ODataSource, listing: &Listing, link: &Url) -> Result<Outcome> {
        self.links.visit_link(listing, link)?;
        self.idle.visit(listing)?;
        let token = link.query_pairs().find(|(name, _)| name.ends_with("skiptoken")).map(|(_, token)| token);
        let holds_key = token.zip(self.last.as_ref()).is_some_and(|(token, last)| {
            let words: Vec<_> = token.split(['\'', ',', '=', '(', ')']).collect();
            last.parts(source.key.len()).iter().all(|part| words.contains(&part.as_str()))
        });
        self.step = Phase::Link { link: Links::store(source.client(), link), holds_key };
        Ok(Outcome::More)
    }

    fn without_link(&mut self, progressed: bool, more_follows: bool, page_size: u32) -> Outcome {
        // When the links end, the service has sent all matching rows, unless `$top` cut them off.
        let chain_is_whole = self.follows_link() && !more_follows && self.in_chain < u64::from(page_size);
        self.step = match self.step {
            _ if self.last.is_none() || (chain_is_whole && !self.filtered) => return Outcome::End,
            Phase::Past { contradicted: true } if !progressed => return Outcome::Failed,
            _ if chain_is_whole || (self.rows == 1 && !more_follows) => Phase::Highest,
            Phase::From | Phase::Past { .. } if !progressed => Phase::Highest,
            _ if self.widest > 1 => Phase::From,
            _ => Phase::Past { contradicted: false },
        };
        Outcome::More
    }

    fn after_highest(&mut self, highest: Option<&Key>, more_follows: bool) -> Outcome {
        // The last rows may have been deleted since, but in a short read such a key may also be the first one.
        let near_end = |key: &Key| self.rows > 4 * TAIL as u64 && self.tail.contains(&fingerprint(key.as_str()));
        let agrees = match highest {
            None => !more_follows,
            Some(key) => self.rows > 1 && (Some(key) == self.last.as_ref() || near_end(key)),
        };
        self.step = Phase::Past { contradicted: true };
        if agrees { Outcome::End } else { Outcome::More }
    }
}
