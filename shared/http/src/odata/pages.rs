//! Reads an entity in the best way that the service allows: by key, else by `$skip`, else by its links.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::keyset::{Keyset, Outcome};
use super::{ODataSource, envelope};
use crate::paging::{self, Completeness, Coverage, End, Links, Positions, Progress};
use crate::{Listing, Page, Position, Reply, Result, urls};

const FIX: &str = "the service may give only so many rows for one query; set a smaller `paging: {size: …}`, or split \
    the route by `filter`";

#[derive(Serialize, Deserialize)]
struct EntityCursor {
    /// Which of the conditions for changes the service took.
    condition: usize,
    #[serde(rename = "way")]
    strategy: Strategy,
    #[serde(default, rename = "tally")]
    completeness: Completeness,
}

/// A read that falls back to another strategy starts again from the first row.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    Keys(Keyset),
    Skip {
        ordered: bool,
        positions: Positions,
    },
    /// Without `$top`, which would end the links early.
    Links(Links),
}

pub(super) async fn read(source: &ODataSource, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
    let conditions = match since {
        Some(since) => source.changed_since(since).await?,
        None => Vec::new(),
    };
    let send = async |cursor: &EntityCursor| {
        let condition = conditions.get(cursor.condition).or(conditions.last());
        source.get(cursor.strategy.url(source, condition.cloned().into_iter().collect()).await?).await
    };
    if let Some(cursor) = paging::decode(cursor)? {
        let reply = send(&cursor).await?;
        return advance(source, cursor, reply).await;
    }
    let mut first_refusal = None;
    let strategies = [Strategy::Keys(Keyset::default()), Strategy::skip(false), Strategy::links()];
    let is_allowed = |it: &Strategy| matches!(it, Strategy::Links(_)) || !source.service.capabilities.pages_by_links;
    for strategy in strategies.into_iter().filter(is_allowed) {
        for condition in 0..conditions.len().max(1) {
            let cursor = EntityCursor { condition, strategy: strategy.clone(), completeness: Completeness::default() };
            let reply = send(&cursor).await?;
            if !reply.is_not_understood() {
                return advance(source, cursor, reply).await;
            }
            first_refusal.get_or_insert_with(|| reply.failure());
        }
    }
    Err(first_refusal.expect("some way was tried"))
}

async fn advance(source: &ODataSource, cursor: EntityCursor, reply: Reply) -> Result<Page> {
    let EntityCursor { condition, strategy, mut completeness } = cursor;
    let (kind, from_start) = (discriminant(&strategy), strategy.at_start());
    let (listing, mut next, mut may_skip) = step(source, strategy, reply, &mut completeness).await?;
    completeness.record_rows(&listing, &source.key);
    match &next {
        Some(strategy) if discriminant(strategy) != kind => completeness.start_over(),
        Some(_) => {}
        None => match completeness.finish(End::Exhausted).map_err(|truncated| truncated.error(&listing, FIX))? {
            Coverage::Whole => {}
            Coverage::Unsure => may_skip = true,
            Coverage::Short => next = Some(from_start),
        },
    }
    Ok(paging::page(listing, next.map(|strategy| EntityCursor { condition, strategy, completeness }), may_skip))
}

/// Returns the new rows, the next state, and whether a row may have been skipped.
async fn step(
    source: &ODataSource,
    strategy: Strategy,
    reply: Reply,
    completeness: &mut Completeness,
) -> Result<(Listing, Option<Strategy>, bool)> {
    if reply.is_not_understood() {
        let next = match strategy {
            Strategy::Keys(keyset) if !keyset.follows_link() => Strategy::after(keyset.after_refusal(), keyset),
            Strategy::Skip { .. } => Some(Strategy::links()),
            _ => return Err(reply.failure()),
        };
        return Ok((Listing::empty(reply), next, false));
    }
    let (mut listing, link) = source.listing(reply)?;
    if strategy.wants_new_page() {
        completeness.record_hints(envelope::hints(&listing));
    }
    let may_skip = !matches!(&strategy, Strategy::Keys(keyset) if !keyset.may_skip());
    let next = match strategy {
        Strategy::Keys(mut keyset) => Strategy::after(keyset.advance(source, &mut listing, link).await?, keyset),
        Strategy::Skip { .. } if link.as_ref().is_some_and(|link| !is_skip(link)) => Some(Strategy::links()),
        Strategy::Skip { ordered, mut positions } => {
            let may_be_full = link.is_some() || listing.rows.len() == source.page_size as usize;
            match positions.advance(&mut listing, &source.key, may_be_full)? {
                Progress::More => Some(Strategy::Skip { ordered, positions }),
                Progress::Ignored => Some(Strategy::links()),
                Progress::End => None,
            }
        }
        Strategy::Links(mut links) => {
            links.advance(source.client(), &mut listing, &source.key, link)?.then_some(Strategy::Links(links))
        }
    };
    Ok((listing, next, may_skip))
}

fn is_skip(link: &Url) -> bool {
    paging::offset_in(link).is_some_and(|(name, _)| name == "skip")
}

impl Strategy {
    fn skip(ordered: bool) -> Self {
        Self::Skip { ordered, positions: Positions::offsets() }
    }

    fn links() -> Self {
        Self::Links(Links::default())
    }

    fn at_start(&self) -> Self {
        match self {
            Self::Keys(_) => Self::Keys(Keyset::default()),
            Self::Skip { ordered, .. } => Self::skip(*ordered),
            Self::Links(_) => Self::links(),
        }
    }

    fn wants_new_page(&self) -> bool {
        match self {
            Self::Keys(keyset) => keyset.wants_new_page(),
            Self::Skip { positions, .. } => positions.wants_new_page(),
            Self::Links(links) => links.wants_new_page(),
        }
    }

    fn after(outcome: Outcome, keyset: Keyset) -> Option<Self> {
        match outcome {
            Outcome::More => Some(Self::Keys(keyset)),
            Outcome::End => None,
            Outcome::Failed if keyset.has_links => Some(Self::links()),
            Outcome::Failed => Some(Self::skip(true)),
        }
    }

    async fn url(&self, source: &ODataSource, conditions: Vec<String>) -> Result<Url> {
        match self {
            Self::Keys(keyset) => keyset.url(source, conditions).await,
            Self::Skip { ordered, positions } => {
                let mut url = source.url(&conditions).await?;
                if *ordered {
                    urls::set_param(&mut url, "$orderby", &source.key.join(","));
                }
                urls::set_param(&mut url, "$top", &source.page_size.to_string());
                if positions.wanted() > 0 {
                    urls::set_param(&mut url, "$skip", &positions.wanted().to_string());
                }
                Ok(url)
            }
            Self::Links(links) => match links.wanted(source.client())? {
                Some(link) => Ok(link),
                None => source.url(&conditions).await,
            },
        }
    }
}
