//! Classifies the name of a member or header, such as `totalCount`, by the words in it.
//!
//! A name with an unknown word means nothing: `total_weight` and `next_sync` are about something else.

/// The meanings of a name's words, one to a bit.
#[derive(Clone, Copy, Default)]
pub(super) struct Name(u32);

const HAS: u32 = 1;
const ROWS: u32 = 1 << 1;
/// What this list calls its rows, such as `products`.
const OWN_ROWS: u32 = 1 << 2;
const PAGE: u32 = 1 << 3;
const PAGES: u32 = 1 << 4;
const TOTAL: u32 = 1 << 5;
const COUNT: u32 = 1 << 6;
const NUMBER: u32 = 1 << 7;
const SIZE: u32 = 1 << 8;
const FOUND: u32 = 1 << 9;
const FILTERED: u32 = 1 << 10;
const MORE: u32 = 1 << 11;
const REMAINING: u32 = 1 << 12;
const LAST: u32 = 1 << 13;
const END: u32 = 1 << 14;
const DONE: u32 = 1 << 15;
const COMPLETE: u32 = 1 << 16;
const CUT: u32 = 1 << 17;
const PARTIAL: u32 = 1 << 18;
const NEXT: u32 = 1 << 19;
const LINK: u32 = 1 << 20;
const CURSOR: u32 = 1 << 21;
const TOKEN: u32 = 1 << 22;
const OFFSET: u32 = 1 << 23;
const AFTER: u32 = 1 << 24;
const PAGING: u32 = 1 << 25;
const ODATA: u32 = 1 << 26;
/// As in `item_number`, which counts nothing.
const ORDINAL: u32 = 1 << 27;
const LIST: u32 = ROWS | OWN_ROWS | PAGE | PAGES;

const WORDS: [(u32, &str); 28] = [
    (0, "of in the"),
    (HAS, "has have is are exists available"),
    (
        ROWS,
        "items item records record rows row results result elements entries entry entities objects resources docs \
         documents data list collection stream set",
    ),
    (PAGES, "pages"),
    (PAGE, "page batch chunk"),
    (PAGING, "pagination paging"),
    (TOTAL, "total overall"),
    (COUNT, "count"),
    (NUMBER, "numberof num nb"),
    (ORDINAL, "number"),
    (SIZE, "size"),
    (FOUND, "found hits matches matched matching"),
    (FILTERED, "filtered filter"),
    (MORE, "more further"),
    (REMAINING, "remaining left"),
    (LAST, "last final"),
    (END, "end eof"),
    (DONE, "done"),
    (COMPLETE, "completed complete finished"),
    (CUT, "truncated capped exceededtransferlimit limitreached limitexceeded"),
    (PARTIAL, "partial incomplete"),
    (NEXT, "next continuation continue resumption lastevaluated"),
    (LINK, "link url uri href path"),
    (CURSOR, "cursor marker bookmark locator scrollid"),
    (TOKEN, "token partitionkey key"),
    (OFFSET, "offset startindex startposition starting start skip position index"),
    (AFTER, "after"),
    (ODATA, "odata"),
];
const LONGEST: usize = 48;
/// A header that holds one of these is about the requests, and not about the list.
const OF_TRAFFIC: [&str; 7] = ["rate", "quota", "limit", "request", "cache", "retry", "error"];

impl Name {
    /// `own` is what the list calls its rows, folded.
    pub(super) fn of(name: &str, own: &[String]) -> Self {
        let without_namespace = fold(name.rsplit(':').next().unwrap_or(name));
        Self(Some(without_namespace).filter(|name| name.len() <= LONGEST).and_then(|it| spell(&it, own)).unwrap_or(0))
    }

    /// A header may begin with a vendor's name, as `x-ms-continuation` does.
    pub(super) fn of_header(name: &str) -> Option<Self> {
        if OF_TRAFFIC.iter().any(|word| name.contains(word)) {
            return None;
        }
        let name = name.trim_start_matches("x-").trim_start_matches("wp-");
        let whole = Self::of(name, &[]);
        let of_vendor = || {
            let rest = Self::of(name.split_once('-')?.1, &[]);
            (rest.0.count_ones() > 1 || rest.holds(NEXT | CURSOR)).then_some(rest)
        };
        let name = if whole.0 == 0 { of_vendor()? } else { whole };
        // A header never holds an amount of money.
        Some(if name.is(TOTAL, 0) { Self(TOTAL | COUNT) } else { name }).filter(|name| !name.is_count())
    }

    fn holds(self, any: u32) -> bool {
        self.0 & any != 0
    }

    /// Whether it holds one of `any`, and no other words than those `beside`.
    fn is(self, any: u32, beside: u32) -> bool {
        self.holds(any) && !self.holds(!(any | beside | PAGING | ODATA))
    }

    /// Of the rows that the request selects, where a reply also counts all that there are.
    pub(super) fn is_filtered_total(self) -> bool {
        self.is(FILTERED, TOTAL | COUNT | ROWS) && self.0 != FILTERED
    }

    pub(super) fn is_total(self) -> bool {
        (self.is(TOTAL, COUNT | NUMBER | ORDINAL | SIZE | FOUND | ROWS | OWN_ROWS) && !self.is_bare_total())
            || (self.is(FOUND, COUNT | NUMBER | ROWS) && self.holds(COUNT | NUMBER))
            || self.0 == ODATA | COUNT
    }

    /// It could as well be an amount of money.
    pub(super) fn is_bare_total(self) -> bool {
        self.is(TOTAL, OWN_ROWS)
    }

    /// It may as well count the page, or repeat the size that was asked for.
    pub(super) fn is_count(self) -> bool {
        self.is(COUNT, ROWS | OWN_ROWS) || (self.is(NUMBER | FOUND, ROWS | OWN_ROWS) && self.holds(ROWS | OWN_ROWS))
    }

    pub(super) fn is_page_count(self) -> bool {
        self.is(PAGES, TOTAL | COUNT | NUMBER)
            || (self.is(PAGE, TOTAL | COUNT | LAST | NUMBER | ORDINAL) && self.holds(TOTAL | COUNT | LAST))
    }

    /// True if more follows, and false if not.
    pub(super) fn is_more(self) -> bool {
        self.is(MORE, HAS | LIST) || (self.is(NEXT, HAS | LIST) && self.holds(HAS))
    }

    /// True if the list ends, and false if not.
    pub(super) fn is_last(self) -> bool {
        self.is(LAST | END, HAS | LIST)
    }

    /// True if more follows. False does not say that the list ends.
    pub(super) fn is_cut(self) -> bool {
        self.is(CUT, HAS | LIST) || (self.is(PARTIAL, HAS | LIST) && self.holds(LIST))
    }

    /// False if more follows. True does not say that the list ends.
    pub(super) fn is_done(self) -> bool {
        self.is(DONE, HAS) || (self.is(COMPLETE, HAS | ROWS) && self.holds(ROWS))
    }

    pub(super) fn is_remainder(self) -> bool {
        self.is(REMAINING, HAS | COUNT | LIST) && self.holds(LIST)
    }

    /// A link to the next page, or a cursor.
    pub(super) fn is_next(self) -> bool {
        let pointer = PAGE | LINK | CURSOR | TOKEN | OFFSET | AFTER;
        let is_of_page = self.holds(pointer) && self.is(NEXT, pointer | ROWS | NUMBER | ORDINAL);
        self.is(NEXT, 0) || is_of_page || (self.is(AFTER, LINK) && self.holds(LINK))
    }

    pub(super) fn is_last_link(self) -> bool {
        self.is(LAST, PAGE | LINK)
    }

    /// A cursor that does not say whether it is this page's or the next one's.
    pub(super) fn is_cursor(self) -> bool {
        self.is(CURSOR | AFTER, PAGE | TOKEN) || (self.is(TOKEN, PAGE) && self.holds(PAGE | PAGING))
    }
}

/// In lower case and without punctuation, so `total_count` is also `TotalCount`.
pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|character| character.to_ascii_lowercase()).collect()
}

/// Splits a folded name into known words.
fn spell(name: &str, own: &[String]) -> Option<u32> {
    if name.is_empty() {
        return Some(0);
    }
    let known = WORDS.iter().flat_map(|(meaning, words)| words.split(' ').map(move |word| (*meaning, word)));
    let own_words = own.iter().filter(|word| word.len() > 2).map(|word| (OWN_ROWS, word.as_str()));
    known.chain(own_words).find_map(|(meaning, word)| Some(meaning | spell(name.strip_prefix(word)?, own)?))
}
