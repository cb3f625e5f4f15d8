//! Record ids, and their order.

use jiff::tz::TimeZone;

use super::{Failure, Outcome};
use crate::{Scalar, Type};

pub(super) const BLANK: &str = "00000000-0000-0000-0000-000000000000";

pub(super) fn random() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(super) fn parse(text: &str) -> Outcome<String> {
    match Scalar::parse(text, Type::Guid, &TimeZone::UTC) {
        Some(Scalar::Text(guid)) => Ok(guid),
        _ => Err(Failure::bad_request(format!("Cannot convert the literal {text} to the type 'Edm.Guid'."))),
    }
}

/// Text that sorts as SQL Server sorts the GUID: the last group first, and the first three with their bytes reversed.
pub(super) fn rank(guid: &str) -> String {
    const BYTES: [usize; 16] = [24, 26, 28, 30, 32, 34, 19, 21, 16, 14, 11, 9, 6, 4, 2, 0];
    BYTES.iter().filter_map(|&at| guid.get(at..at + 2)).collect()
}
