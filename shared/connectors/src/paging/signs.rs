//! What one reply says of the whole list: its totals, and whether more follows.
//!
//! Names are compared in lower case and without punctuation, so `total_count` is also `TotalCount`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::http::Reply;
use crate::json;

/// Of the rows that the request selects, where a reply also counts all that there are.
const FILTERED_TOTALS: &str = "recordsfiltered totalfiltered filteredcount filtercount filteredtotal";
const TOTALS: &str = "totalcount totalitems totalsize totalresults totalrecords totalrows totalelements totalentries \
    totalhits totaldocs totalobjects totalmatches totalitemcount totalitemscount totalrecordcount totalresultcount \
    totalrowcount totalnumberofrecords totalnumberofentries itemstotal recordstotal resultstotal counttotal numfound \
    nbhits odatacount hydratotalitems";
/// These may as well count the page, or repeat the size that was asked for.
const COUNTS: &str = "count itemcount itemscount recordcount resultcount rowcount";
const PAGE_COUNTS: &str = "totalpages totalpage totalpagecount totalnumberofpages pagecount pagescount pagestotal \
    pages lastpage numpages nbpages numberofpages";

const MORE: &str = "hasmore hasnext hasnextpage hasmorepages hasmoreresults hasmoreitems hasmorerecords hasmoredata \
    more moreresults morerecords moreitems morepages moredata moreavailable moreitemsincollection";
const LAST: &str = "last islast lastpage islastpage";
/// The opposite of these does not say that the list ends.
const CUT: &str = "truncated istruncated exceededtransferlimit";
const DONE: &str = "done";

const LINKS: &str = "odatanextlink nextlink next nexturl nexturi nexthref nextpageurl nextpageuri nextpagelink nextrecordsurl hydranext";
const CURSORS: &str = "nextpage nextcursor nextpagecursor nextpagetoken nexttoken nextoffset nextstart nextmarker \
    continuationtoken continuation lastevaluatedkey";

/// A member whose name holds one of these describes the list beside it.
const DESCRIBING: &str = "meta pag link cursor hydraview";
/// These may describe anything, so a bare `total` or `count` in them says nothing by itself.
const PERHAPS_DESCRIBING: &str = "info summary additionaldata";
const MOST_DEPTH: usize = 3;
/// Beside one of these, `total` is an amount and `count` may be a quantity.
const OF_MONEY: &str = "currency currencycode subtotal tax totaltax taxtotal vat discount shipping";
/// Beside one of these, `total` and `count` may be of the list wherever they stand.
const OF_PAGES: &str = "page currentpage perpage pagesize limit offset skip";
/// In the request or the reply.
const LIMITS: &str = "limit perpage pagesize top take maxresults";
const USUAL_PAGE_SIZES: [u64; 9] = [10, 20, 25, 50, 100, 200, 250, 500, 1000];

const HEADER_PREFIXES: [&str; 7] = ["", "x-", "x-wp-", "x-pagination-", "pagination-", "x-paging-", "x-list-"];
const HEADERS: &str = "total total-count totalcount total-items total-records total-results total-rows total-entries \
    total-elements total-pages totalpages page-count pages last-page has-more has-next has-next-page next next-page \
    next-link next-cursor next-token next-page-token continuation-token";

#[derive(Debug, Default)]
pub(crate) struct Signs {
    /// How many rows the reply itself holds.
    pub(super) rows: u64,
    pub(crate) total: Option<Count>,
    pub(crate) pages: Option<Count>,
    pub(super) more: Option<Flag>,
    pub(crate) link: Option<String>,
    /// The name of a member that points on with something other than a URL.
    pub(super) cursor: Option<String>,
    /// Whether the reply has a place for a next link or cursor, and leaves it empty.
    pub(super) points_nowhere: bool,
    /// The name of a limit that the rows fill exactly.
    pub(super) filled_limit: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Count {
    pub(crate) name: String,
    pub(crate) value: u64,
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
    folded: String,
    value: &'a Value,
    /// Whether a bare `total` or `count` here can be the list's.
    is_of_list: bool,
}

impl Signs {
    /// Looks beside the rows, which are at one of `paths`, at each level above them, and in the headers.
    pub(crate) fn of(reply: &Reply, envelope: &Value, paths: &[&[&str]], rows: usize) -> Self {
        let (headers, rows) = (in_headers(reply), rows as u64);
        let described = reply.header("x-pagination").and_then(|text| serde_json::from_str::<Map<_, _>>(text).ok());
        let mut members = Vec::new();
        for depth in (0..paths.iter().map(|path| path.len()).max().unwrap_or(0).max(1)).rev() {
            let place = paths.iter().find_map(|path| json::at(envelope, path.get(..depth)?)?.as_object());
            place.into_iter().for_each(|place| gather(place, 0, true, &mut members));
        }
        described.iter().for_each(|described| gather(described, 0, true, &mut members));
        members.extend(headers.iter().map(|(name, meaning, value)| Member {
            name,
            folded: fold(meaning),
            value,
            is_of_list: true,
        }));
        let pointers = || named(&members, LINKS).chain(named(&members, CURSORS));
        let links = pointers().filter_map(|member| href(member.value)).chain(members.iter().filter_map(listed_link));
        let link = reply.next_in_header().into_iter().chain(links.filter(|text| is_url(text))).next();
        let page_count = |member: &Member| member.count().filter(|it| member.folded != "pagecount" || it.value != rows);
        let cursor = pointers().find(|member| member.points_on()).map(|member| member.name.to_owned());
        let has_place = reply.header("link").is_some_and(|links| links.contains("prev"))
            || pointers().any(|member| is_end(member.value));
        Self {
            rows,
            total: total(reply, &members, rows),
            pages: named(&members, PAGE_COUNTS).find_map(page_count),
            more: flag(&members),
            link: link.map(str::to_owned),
            points_nowhere: has_place && link.is_none() && cursor.is_none(),
            cursor,
            filled_limit: filled_limit(reply, &members, rows),
        }
    }

    /// Some sources give a link or a cursor even on their last page, so a flag has the last word on those.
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
            "true" => Some(true),
            "false" => Some(false),
            "1" if self.folded.starts_with("has") => Some(true),
            "0" if self.folded.starts_with("has") => Some(false),
            _ => None,
        }
    }

    fn points_on(&self) -> bool {
        let value = self.value.get("href").unwrap_or(self.value);
        let text = json::plain(value);
        let is_no_later_page = matches!(text.as_str(), "0" | "-1" | "{}") || (text == "1" && self.folded == "nextpage");
        !is_end(value) && !is_no_later_page
    }
}

pub(crate) fn is_end(next: &Value) -> bool {
    next.is_null() || *next == false || *next == ""
}

pub(crate) fn href(link: &Value) -> Option<&str> {
    ["href", "url", "uri", "link"].iter().find_map(|name| link.get(name)).unwrap_or(link).as_str()
}

pub(super) fn fold(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|character| character.to_ascii_lowercase()).collect()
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

fn named<'m, 'a>(members: &'m [Member<'a>], names: &'static str) -> impl Iterator<Item = &'m Member<'a>> {
    members.iter().filter(move |member| is_among(&member.folded, names))
}

fn gather<'a>(place: &'a Map<String, Value>, depth: usize, describes_list: bool, members: &mut Vec<Member<'a>>) {
    let holds = |names| place.keys().any(|name| is_among(&fold(name), names));
    let is_of_list = holds(OF_PAGES) || (describes_list && !holds(OF_MONEY));
    members.extend(place.iter().map(|(name, value)| Member { name, folded: fold(name), value, is_of_list }));
    for (name, inner) in place.iter().filter(|_| depth < MOST_DEPTH) {
        let Some(inner) = inner.as_object() else { continue };
        let is_called = |parts: &str| parts.split(' ').any(|part| fold(name).contains(part));
        if is_called(DESCRIBING) || is_called(PERHAPS_DESCRIBING) {
            gather(inner, depth + 1, is_called(DESCRIBING), members);
        }
    }
}

/// From `links: [{rel: "next", href: …}]`.
fn listed_link<'a>(member: &Member<'a>) -> Option<&'a str> {
    let mut links = member.value.as_array().filter(|_| member.folded.starts_with("link"))?.iter();
    href(links.find(|link| link["rel"] == "next" || link["relation"] == "next")?)
}

fn total(reply: &Reply, members: &[Member], rows: u64) -> Option<Count> {
    let of_odata_v2 = members.iter().filter(|member| member.name == "__count");
    let plain =
        named(members, FILTERED_TOTALS).chain(named(members, TOTALS)).chain(of_odata_v2).find_map(Member::count);
    let bare = |names| named(members, names).filter(|member| member.is_of_list).filter_map(Member::count);
    let is_page_size = |count: &Count| {
        reply.url.query_pairs().any(|(_, value)| value.parse::<u64>() == Ok(count.value))
            || (USUAL_PAGE_SIZES.contains(&count.value) && (rows == 0 || !rows.is_multiple_of(5)))
    };
    let counts = bare(COUNTS).filter(|count| !is_page_size(count));
    let totals = bare("total").map(|total| Count { may_be_amount: true, ..total });
    plain.or_else(|| counts.chain(totals).max_by_key(|count| count.value))
}

/// A reply's own `pageSize` may just count its rows, so there only a usual size is taken for a limit.
fn filled_limit(reply: &Reply, members: &[Member], rows: u64) -> Option<String> {
    let mut asked = reply.url.query_pairs().filter(|(name, _)| is_among(&fold(name), LIMITS));
    let asked =
        asked.find(|(_, value)| rows > 1 && value.parse::<u64>() == Ok(rows)).map(|(name, _)| name.into_owned());
    let mut stated = named(members, "limit perpage").filter_map(Member::count);
    asked.or_else(|| Some(stated.find(|limit| limit.value == rows && USUAL_PAGE_SIZES.contains(&rows))?.name))
}

fn flag(members: &[Member]) -> Option<Flag> {
    let flags = |names, meaning_more: bool| {
        named(members, names).filter_map(move |member| {
            Some(Flag { name: member.name.to_owned(), more_follows: member.truth()? == meaning_more })
        })
    };
    let one_sided = flags(CUT, true).chain(flags(DONE, false)).filter(|flag| flag.more_follows);
    flags(MORE, true).chain(flags(LAST, false)).chain(one_sided).max_by_key(|flag| flag.more_follows)
}

/// The headers that describe a list, each with the name of the member that means the same, and its value.
fn in_headers(reply: &Reply) -> Vec<(String, &'static str, Value)> {
    let names =
        HEADER_PREFIXES.iter().flat_map(|prefix| HEADERS.split(' ').map(move |it| (format!("{prefix}{it}"), it)));
    let header = |(name, meaning): (String, &'static str)| {
        let value = reply.header(name.as_str())?.into();
        // A header never holds an amount of money.
        Some((name, if meaning == "total" { "total-count" } else { meaning }, value))
    };
    let range = reply.header("content-range").filter(|range| !range.starts_with("bytes"));
    let range = range.and_then(|range| Some(("content-range".into(), "total-count", range.rsplit_once('/')?.1.into())));
    names.filter_map(header).chain(range).collect()
}
