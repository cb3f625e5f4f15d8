//! Reads an entity in the best way that the service allows: by key, else by `$skip`, else by its links.

use std::mem::discriminant;

use erpsync_core::connector::{Page, RemoteError};
use erpsync_core::source_time::Position;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::walk::{Outcome, Walk};
use super::{ODataSource, envelope};
use crate::client::{Reply, urls};
use crate::json::Listing;
use crate::paging::{self, Coverage, End, Links, Positions, Progress, Tally};

const MEND: &str = "the service may give only so many rows for one query; set a smaller `paging: {size: …}`, or split \
    the route by `filter`";

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// Which of the conditions for changes the service took.
    condition: usize,
    way: Way,
    #[serde(default)]
    tally: Tally,
}

/// A read that changes its way starts again from the first row.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    Keys(Walk),
    Skip {
        ordered: bool,
        positions: Positions,
    },
    /// Without `$top`, which would end the links early.
    Links(Links),
}

pub(super) async fn read(
    source: &ODataSource,
    since: Option<&Position>,
    cursor: Option<&Value>,
) -> Result<Page, RemoteError> {
    let conditions = match since {
        Some(since) => source.changed_since(since).await?,
        None => Vec::new(),
    };
    let send = async |cursor: &Cursor| {
        let condition = conditions.get(cursor.condition).or(conditions.last());
        source.get(cursor.way.url(source, condition.cloned().into_iter().collect()).await?).await
    };
    if let Some(cursor) = paging::decode(cursor)? {
        let reply = send(&cursor).await?;
        return advance(source, cursor, reply).await;
    }
    let mut first_refusal = None;
    let ways = [Way::Keys(Walk::default()), Way::skip(false), Way::links()];
    for way in ways.into_iter().filter(|way| matches!(way, Way::Links(_)) || !source.pages_by_links()) {
        for condition in 0..conditions.len().max(1) {
            let cursor = Cursor { condition, way: way.clone(), tally: Tally::default() };
            let reply = send(&cursor).await?;
            if !reply.is_not_understood() {
                return advance(source, cursor, reply).await;
            }
            first_refusal.get_or_insert_with(|| reply.failure());
        }
    }
    Err(first_refusal.expect("some way was tried"))
}

async fn advance(source: &ODataSource, cursor: Cursor, reply: Reply) -> Result<Page, RemoteError> {
    let Cursor { condition, way, mut tally } = cursor;
    let (kind, from_start) = (discriminant(&way), way.at_start());
    let (listing, mut next, mut may_skip) = step(source, way, reply, &mut tally).await?;
    tally.count(&listing, &source.key);
    match &next {
        Some(way) if discriminant(way) != kind => tally.start_over(),
        Some(_) => {}
        None => match tally.close(End::Exhausted).map_err(|cut| cut.error(&listing, MEND))? {
            Coverage::Whole => {}
            Coverage::Unsure => may_skip = true,
            Coverage::Short => next = Some(from_start),
        },
    }
    Ok(paging::page(listing, next.map(|way| Cursor { condition, way, tally }), may_skip))
}

/// Gives the new rows, the way on, and whether it may have passed over a row.
async fn step(
    source: &ODataSource,
    way: Way,
    reply: Reply,
    tally: &mut Tally,
) -> Result<(Listing, Option<Way>, bool), RemoteError> {
    if reply.is_not_understood() {
        let next = match way {
            Way::Keys(walk) if !walk.follows_link() => Way::after(walk.after_refusal(), walk),
            Way::Skip { .. } => Some(Way::links()),
            _ => return Err(reply.failure()),
        };
        return Ok((Listing::empty(reply), next, false));
    }
    let (mut listing, link) = source.listing(reply)?;
    if way.wants_new_page() {
        tally.hear(envelope::signs(&listing));
    }
    let may_skip = !matches!(&way, Way::Keys(walk) if !walk.may_skip());
    let next = match way {
        Way::Keys(mut walk) => Way::after(walk.advance(source, &mut listing, link).await?, walk),
        Way::Skip { .. } if link.as_ref().is_some_and(|link| !is_skip(link)) => Some(Way::links()),
        Way::Skip { ordered, mut positions } => {
            let may_be_full = link.is_some() || listing.rows.len() == source.page_size as usize;
            match positions.advance(&mut listing, &source.key, may_be_full)? {
                Progress::More => Some(Way::Skip { ordered, positions }),
                Progress::Ignored => Some(Way::links()),
                Progress::End => None,
            }
        }
        Way::Links(mut links) => {
            links.advance(source.client(), &mut listing, &source.key, link)?.then_some(Way::Links(links))
        }
    };
    Ok((listing, next, may_skip))
}

fn is_skip(link: &Url) -> bool {
    paging::offset_in(link).is_some_and(|(name, _)| name == "skip")
}

impl Way {
    fn skip(ordered: bool) -> Self {
        Self::Skip { ordered, positions: Positions::offsets() }
    }

    fn links() -> Self {
        Self::Links(Links::default())
    }

    fn at_start(&self) -> Self {
        match self {
            Self::Keys(_) => Self::Keys(Walk::default()),
            Self::Skip { ordered, .. } => Self::skip(*ordered),
            Self::Links(_) => Self::links(),
        }
    }

    fn wants_new_page(&self) -> bool {
        match self {
            Self::Keys(walk) => walk.wants_new_page(),
            Self::Skip { positions, .. } => positions.wants_new_page(),
            Self::Links(links) => links.wants_new_page(),
        }
    }

    fn after(outcome: Outcome, walk: Walk) -> Option<Self> {
        match outcome {
            Outcome::More => Some(Self::Keys(walk)),
            Outcome::End => None,
            Outcome::Failed if walk.has_links => Some(Self::links()),
            Outcome::Failed => Some(Self::skip(true)),
        }
    }

    async fn url(&self, source: &ODataSource, conditions: Vec<String>) -> Result<Url, RemoteError> {
        match self {
            Self::Keys(walk) => walk.url(source, conditions).await,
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
