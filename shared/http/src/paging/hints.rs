//! Finds what one reply says about the whole list: totals, next links, and flags such as `has_more`.

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::names::{Name, fold};
use super::offset_in;
use crate::{Listing, Reply, Result, json};

/// A member whose name holds one of these describes the list beside it.
const DESCRIBING: &str = "meta pag link cursor hydraview navigation";
/// These may describe anything, so a bare `total` or `count` in them says nothing by itself.
const PERHAPS_DESCRIBING: &str = "info summary additionaldata context header";
const MOST_DEPTH: usize = 3;
/// Beside one of these, `total` is an amount and `count` may be a quantity.
const OF_MONEY: &str = "currency currencycode subtotal tax totaltax taxtotal vat discount shipping";
/// Beside one of these, `total` and `count` may be of the list wherever they stand.
const OF_PAGES: &str = "page currentpage perpage pagesize limit offset skip";
/// In the request or the reply.
const LIMITS: &str = "limit perpage pagesize top take maxresults";
const LAST_LINK: &str = "rel=last";
const USUAL_PAGE_SIZES: [u64; 9] = [10, 20, 25, 50, 100, 200, 250, 500, 1000];

#[derive(Debug, Default)]
pub struct PageHints {
    /// How many rows the reply itself holds.
    pub(super) rows: u64,
    pub(crate) total: Option<Count>,
    pub(crate) pages: Option<Count>,
    pub(super) more: Option<Flag>,
    pub link: Option<String>,
    /// The name of a member that points on with something other than a URL.
    pub cursor: Option<String>,
    /// Whether the reply has a place for a next link or cursor, and leaves it empty.
    pub(super) points_nowhere: bool,
    /// The name of a limit that the rows fill exactly.
    pub(super) filled_limit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Count {
    pub name: String,
    pub value: u64,
    /// Whether its name could as well be that of an amount of money.
    pub(crate) may_be_amount: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Flag {
    pub(super) name: String,
    pub(super) more_follows: bool,
}

struct Member<'a> {
    name: &'a str,
    words: Name,
    value: &'a Value,
    /// Whether a bare `total` or `count` here can be the list's.
    is_of_list: bool,
}

impl PageHints {
    /// Looks beside the rows, which are at one of `paths`, at each level above them, and in the headers.
    pub fn of(reply: &Reply, envelope: &Value, paths: &[&[&str]], rows: usize) -> Self {
        let (headers, rows) = (in_headers(reply), rows as u64);
        let described = reply.header("x-pagination").and_then(|text| serde_json::from_str::<Map<_, _>>(text).ok());
        let own = paths.iter().filter_map(|path| path.last().copied()).chain(reply.url.path().rsplit('/').next());
        let own: Vec<_> = own.map(fold).collect();
        let mut members = Vec::new();
        for depth in (0..paths.iter().map(|path| path.len()).max().unwrap_or(0).max(1)).rev() {
            let place = paths.iter().find_map(|path| json::at(envelope, path.get(..depth)?)?.as_object());
            members.extend(place.into_iter().flat_map(|place| gather(place, &own, 0, true)));
        }
        members.extend(described.iter().flat_map(|described| gather(described, &own, 0, true)));
        members.extend(headers.iter().map(|&(name, words, ref value)| Member { name, words, value, is_of_list: true }));
        let pointers = || named(&members, Name::is_next).filter(|member| !member.is_next_time(reply, rows));
        let link = link(reply, &members, pointers(), "next");
        let page_count = |member: &Member| match fold(member.name).as_str() {
            // These may be of this page's rows.
            "pagetotal" | "batchtotal" | "batchcount" => None,
            "pagecount" => member.count().filter(|count| count.value != rows),
            _ => member.count(),
        };
        let has_place = reply.header("link").is_some_and(|links| links.contains("prev"))
            || pointers().any(|member| is_end(member.value));
        let cursor = pointers().find(|member| member.points_on()).map(|member| member.name);
        let points_nowhere = has_place && link.is_none() && cursor.is_none();
        let last = later_last_page(reply, &members, rows);
        let hint = || plain_cursor(reply, &members).or(last.map(|_| LAST_LINK)).filter(|_| rows > 0 && !has_place);
        let by_last =
            last.filter(|is_certain| *is_certain).map(|_| Flag { name: LAST_LINK.into(), more_follows: true });
        Self {
            rows,
            total: total(reply, &members, rows),
            pages: named(&members, Name::is_page_count).find_map(page_count),
            more: flag(&members).or(by_last),
            link: link.map(str::to_owned),
            points_nowhere,
            cursor: cursor.or_else(hint).map(str::to_owned),
            filled_limit: filled_limit(reply, &members, rows),
        }
    }

    /// The next link at `path`, or else in a usual place.
    pub(crate) fn next_link(&self, listing: &Listing, path: Option<&[String]>) -> Result<Option<String>> {
        if self.says_no_more() {
            return Ok(None);
        }
        let Some(path) = path else { return Ok(self.link.clone()) };
        let Some(found) = json::at(&listing.envelope, path).filter(|value| !is_end(value)) else { return Ok(None) };
        let no_url = || format!("its next link is no URL but {found}; use paging of type `cursor`");
        href(found).map(|link| Some(link.to_owned())).ok_or_else(|| listing.reply.malformed(no_url()))
    }

    /// Some sources give a link or a cursor even on their last page, so a flag overrides those.
    pub(crate) fn says_no_more(&self) -> bool {
        self.more.as_ref().is_some_and(|flag| !flag.more_follows)
    }

    pub(crate) fn says_more(&self) -> bool {
        self.more.as_ref().map_or(self.link.is_some(), |flag| flag.more_follows)
    }

    pub(crate) fn says_none(&self) -> bool {
        self.total.as_ref().is_some_and(|total| total.value == 0)
    }
}

impl Member<'_> {
    fn count(&self) -> Option<Count> {
        // Search engines write `total: {value: 540, relation: "eq"}`.
        let value = if self.value.get("relation").is_some() { &self.value["value"] } else { self.value };
        Some(Count { name: self.name.to_owned(), value: json::plain(value).parse().ok()?, may_be_amount: false })
    }

    fn truth(&self) -> Option<bool> {
        match json::plain(self.value).to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" => Some(true),
            "false" | "no" | "n" => Some(false),
            "1" if self.words.is_more() => Some(true),
            "0" if self.words.is_more() => Some(false),
            _ => None,
        }
    }

    fn points_on(&self) -> bool {
        let value = self.value.get("href").unwrap_or(self.value);
        let text = json::plain(value);
        let is_first_page = text == "1" && fold(self.name).contains("page");
        !is_end(value) && !is_first_page && !matches!(text.as_str(), "0" | "-1" | "{}" | "[]" | "null")
    }

    /// Whether it is a bare `next` that tells when to ask again. A time that serves as a cursor lies in the past,
    /// and follows a round number of rows.
    fn is_next_time(&self, reply: &Reply, rows: u64) -> bool {
        let text = self.value.as_str().filter(|_| fold(self.name) == "next").unwrap_or_default();
        let Some(day) = text.get(..10).and_then(|day| day.parse::<Date>().ok()) else { return false };
        let time = text.parse::<Timestamp>().or_else(|_| format!("{day}T00:00Z").parse());
        let is_round = rows.is_multiple_of(5) || (rows >= 16 && rows.is_power_of_two());
        rows == 0 || !is_round || time.ok().zip(reply.date()).is_some_and(|(time, now)| time >= now)
    }
}

pub(crate) fn is_end(next: &Value) -> bool {
    next.is_null() || *next == false || *next == ""
}

fn href(link: &Value) -> Option<&str> {
    ["href", "url", "uri", "link"].iter().find_map(|name| link.get(name)).unwrap_or(link).as_str()
}

fn is_among(folded: &str, names: &str) -> bool {
    names.split(' ').any(|name| name == folded)
}

fn is_url(text: &str) -> bool {
    // A cursor in base64 may hold slashes too.
    ["http://", "https://", "/"].iter().any(|start| text.starts_with(start))
        || text.contains('?')
        || (text.contains('/') && !text.contains(['+', '=']))
}

fn named<'m, 'a>(members: &'m [Member<'a>], is_so: fn(Name) -> bool) -> impl Iterator<Item = &'m Member<'a>> {
    members.iter().filter(move |member| is_so(member.words))
}

fn gather<'a>(place: &'a Map<String, Value>, own: &[String], depth: usize, describes_list: bool) -> Vec<Member<'a>> {
    let holds = |names| place.keys().any(|name| is_among(&fold(name), names));
    let is_of_list = holds(OF_PAGES) || (describes_list && !holds(OF_MONEY));
    let members = place.iter().map(|(name, value)| Member { name, words: Name::of(name, own), value, is_of_list });
    let mut members = Vec::from_iter(members);
    for (name, inner) in place.iter().filter(|_| depth < MOST_DEPTH) {
        let Some(inner) = inner.as_object() else { continue };
        let is_called = |parts: &str| parts.split(' ').any(|part| fold(name).contains(part));
        // XML that is turned into JSON has the list's attributes in a member such as `@attributes`.
        let describes_list = is_called(DESCRIBING) || (name.starts_with(['@', '_', '$']) && is_called("attr"));
        if describes_list || is_called(PERHAPS_DESCRIBING) {
            members.extend(gather(inner, own, depth + 1, describes_list));
        }
    }
    members
}

/// From the `Link` header, one of the members that are `called` so, or `links: [{rel: "next", href: …}]`.
fn link<'m, 'a: 'm>(
    reply: &'a Reply,
    members: &'m [Member<'a>],
    called: impl Iterator<Item = &'m Member<'a>>,
    relation: &str,
) -> Option<&'a str> {
    let lists = members.iter().filter(|member| fold(member.name).starts_with("link"));
    let listed = lists.filter_map(|member| member.value.as_array()).flatten();
    let listed = listed.filter(|link| link["rel"] == relation || link["relation"] == relation);
    let mut links = called.map(|member| member.value).chain(listed).filter_map(href);
    reply.link_in_header(relation).or_else(|| links.find(|text| is_url(text)))
}

/// `Some` if a link to the last page leads beyond this one. That is certain if the request counts as the link does.
fn later_last_page(reply: &Reply, members: &[Member], rows: u64) -> Option<bool> {
    let link = link(reply, members, named(members, Name::is_last_link), "last")?;
    let (name, last) = offset_in(&reply.url.join(link).ok()?)?;
    let here = offset_in(&reply.url).filter(|(asked, _)| *asked == name).map(|(_, here)| here);
    let step = if name.starts_with("page") && !name.ends_with("offset") { 1 } else { rows.max(1) };
    (last > 1 && last >= here.unwrap_or(0).saturating_add(step)).then_some(here.is_some())
}

/// The name of a member such as `cursor`, unless it repeats the request.
fn plain_cursor<'a>(reply: &Reply, members: &[Member<'a>]) -> Option<&'a str> {
    // With `before`, `after` marks the end of every page, the last one too.
    let marks_both_ends = members.iter().any(|member| member.name == "before" && member.points_on());
    let is_cursor = |member: &&Member| {
        let text = json::plain(member.value);
        let is_opaque = member.value.is_string() && text.parse::<f64>().is_err();
        let is_time = text.get(..10).is_some_and(|day| day.parse::<Date>().is_ok());
        let is_so_called = match fold(member.name).as_str() {
            "after" => !marks_both_ends && !is_time,
            "offset" => is_opaque && !is_time && !text.starts_with(['+', '-']),
            _ => member.words.is_cursor(),
        };
        is_so_called
            && (member.value.is_string() || member.value.is_number())
            && member.points_on()
            && !reply.url.query_pairs().any(|(_, sent)| sent == text)
    };
    members.iter().find(is_cursor).map(|member| member.name)
}

fn total(reply: &Reply, members: &[Member], rows: u64) -> Option<Count> {
    let of_odata_v2 = members.iter().filter(|member| member.name == "__count");
    let totals = named(members, Name::is_filtered_total).chain(named(members, Name::is_total));
    let plain = totals.chain(of_odata_v2).find_map(Member::count);
    let bare =
        |is_so: fn(Name) -> bool| named(members, is_so).filter(|member| member.is_of_list).filter_map(Member::count);
    let is_page_size = |count: &Count| {
        reply.url.query_pairs().any(|(_, value)| value.parse::<u64>() == Ok(count.value))
            || (USUAL_PAGE_SIZES.contains(&count.value) && (rows == 0 || !rows.is_multiple_of(5)))
    };
    let counts = bare(Name::is_count).filter(|count| !is_page_size(count));
    let totals = bare(Name::is_bare_total).map(|total| Count { may_be_amount: true, ..total });
    plain.or_else(|| counts.chain(totals).max_by_key(|count| count.value))
}

/// A reply's own `pageSize` may just count its rows, so there only a usual size is taken for a limit.
fn filled_limit(reply: &Reply, members: &[Member], rows: u64) -> Option<String> {
    let mut asked = reply.url.query_pairs().filter(|(name, _)| is_among(&fold(name), LIMITS));
    let asked =
        asked.find(|(_, value)| rows > 1 && value.parse::<u64>() == Ok(rows)).map(|(name, _)| name.into_owned());
    let mut stated =
        members.iter().filter(|member| is_among(&fold(member.name), "limit perpage")).filter_map(Member::count);
    asked.or_else(|| Some(stated.find(|limit| limit.value == rows && USUAL_PAGE_SIZES.contains(&rows))?.name))
}

fn flag(members: &[Member]) -> Option<Flag> {
    let flags = |is_so: fn(Name) -> bool, meaning_more: bool| {
        named(members, is_so).filter_map(move |member| {
            Some(Flag { name: member.name.to_owned(), more_follows: member.truth()? == meaning_more })
        })
    };
    let remainders = named(members, Name::is_remainder).filter_map(Member::count);
    let remainders = remainders.map(|count| Flag { name: count.name, more_follows: count.value > 0 });
    let one_sided = flags(Name::is_cut, true).chain(flags(Name::is_done, false)).chain(remainders);
    let two_sided = flags(Name::is_more, true).chain(flags(Name::is_last, false));
    two_sided.chain(one_sided.filter(|flag| flag.more_follows)).max_by_key(|flag| flag.more_follows)
}

/// The headers that may describe a list.
fn in_headers(reply: &Reply) -> Vec<(&str, Name, Value)> {
    let headers =
        reply.header_names().filter_map(|name| Some((name, Name::of_header(name)?, reply.header(name)?.into())));
    let range = reply.header("content-range").filter(|range| !range.starts_with("bytes"));
    let total = range.and_then(|range| range.rsplit_once('/'));
    headers.chain(total.map(|(_, total)| ("content-range", Name::of("total_count", &[]), total.into()))).collect()
}
