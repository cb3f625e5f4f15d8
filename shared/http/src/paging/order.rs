//! Checks whether keys are sorted, without knowing the source's collation.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// Sorted, up or down, by a usual collation.
    Sorted,
    /// Sorted by no usual collation, but a rarer one may explain it.
    Unclear,
    /// The keys both rise and fall where collations agree.
    Unsorted,
}

const COLLATIONS: [fn(&str, &str) -> Ordering; 7] = [
    |a, b| a.cmp(b),
    |a, b| a.to_lowercase().cmp(&b.to_lowercase()),
    |a, b| a.to_uppercase().cmp(&b.to_uppercase()),
    |a, b| without_punctuation(a).cmp(&without_punctuation(b)),
    |a, b| natural(a).cmp(&natural(b)),
    |a, b| a.parse::<f64>().ok().zip(b.parse().ok()).map_or_else(|| a.cmp(b), |(a, b)| a.total_cmp(&b)),
    |a, b| sql_server_guid(a).zip(sql_server_guid(b)).map_or_else(|| a.cmp(b), |(a, b)| a.cmp(&b)),
];

impl Order {
    pub(crate) fn of_numbers(keys: &[i64]) -> Self {
        if keys.is_sorted() || keys.iter().rev().is_sorted() { Self::Sorted } else { Self::Unsorted }
    }

    pub(crate) fn of_texts(keys: &[&str]) -> Self {
        let pairs = || keys.windows(2).map(|pair| (pair[0], pair[1]));
        let directions = [Ordering::Less, Ordering::Greater];
        let never_goes = |way| COLLATIONS.iter().any(|compare| pairs().all(|(a, b)| compare(a, b) != way));
        let plainly_goes =
            |way| pairs().any(|(a, b)| differ_plainly(a, b) && COLLATIONS.iter().all(|compare| compare(a, b) == way));
        if directions.into_iter().any(never_goes) {
            Self::Sorted
        } else if directions.into_iter().all(plainly_goes) {
            Self::Unsorted
        } else {
            Self::Unclear
        }
    }
}

/// Whether they first differ in two digits or two ASCII letters. Other characters have no agreed place.
fn differ_plainly(a: &str, b: &str) -> bool {
    a.bytes().zip(b.bytes()).find(|(a, b)| !a.eq_ignore_ascii_case(b)).is_some_and(|(a, b)| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    })
}

fn without_punctuation(key: &str) -> String {
    key.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "")
}

/// Pads each run of digits, so that `A9` comes before `A10`.
fn natural(key: &str) -> Vec<u8> {
    const DIGITS: usize = 40;
    let mut padded = Vec::new();
    for run in key.to_lowercase().as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            padded.resize(padded.len() + DIGITS.saturating_sub(run.len()), b'0');
        }
        padded.extend(run);
    }
    padded
}

/// SQL Server compares a GUID's groups from the last, and the bytes of the first three backwards.
fn sql_server_guid(key: &str) -> Option<[u64; 5]> {
    let groups = key.split('-').map(|group| u64::from_str_radix(group, 16).ok()).collect::<Option<Vec<_>>>()?;
    let [a, b, c, d, e] = groups.try_into().ok().filter(|_| key.len() == 36)?;
    Some([e, d, c.swap_bytes(), b.swap_bytes(), a.swap_bytes()])
}
