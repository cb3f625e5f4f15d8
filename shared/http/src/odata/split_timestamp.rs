//! The filter for changes where the date and the time of a change are two fields, in the server's zone.

use erpsync_core::config::SplitTimestamp;
use jiff::civil::DateTime;

use super::query::any_of;

/// Best first: the second is for a service that compares nothing with null.
///
/// `date ge D and time ge T` would drop what changed on a later day before T. Only hours and minutes count in a time.
pub(super) fn conditions(timestamp: &SplitTimestamp, since: DateTime) -> Vec<String> {
    let date = &timestamp.date;
    let (day, minute) = (since.date(), since.strftime("%H:%M:00"));
    let edited = |or_null: bool| match &timestamp.time {
        Some(time) => {
            let late = [Some(format!("{time} ge '{minute}'")), or_null.then(|| format!("{time} eq null"))];
            let late = any_of(late.into_iter().flatten().collect());
            vec![format!("{date} gt '{day}'"), format!("({date} eq '{day}' and {late})")]
        }
        None => vec![format!("{date} ge '{day}'")],
    };
    let created = timestamp.created.as_ref().map(|created| format!("{created} ge '{day}'"));
    let unedited =
        created.as_ref().map_or_else(|| format!("{date} eq null"), |it| format!("({date} eq null and {it})"));
    vec![any_of([edited(true), vec![unedited]].concat()), any_of([edited(false), Vec::from_iter(created)].concat())]
}
