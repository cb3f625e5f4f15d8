//! Standard date formats other than the usual ones of ISO 8601.

use jiff::civil::Date;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::{SourceTime, TimeFormat};

/// Those without `%z` are in UTC if they name it, and else carry no zone.
const PATTERNS: [(&str, TimeFormat); 4] = [
    // HTTP's two older forms
    ("%A, %d-%b-%y %H:%M:%S GMT", TimeFormat::Http),
    ("%a %b %e %H:%M:%S %Y", TimeFormat::Local),
    // Unix `date`
    ("%a %b %e %H:%M:%S UTC %Y", TimeFormat::Zoned),
    ("%a %b %e %H:%M:%S %z %Y", TimeFormat::Zoned),
];

/// ISO 8601's week dates and ordinal dates.
const OTHER_CALENDARS: [(&str, usize); 2] = [("%G-W%V-%u", 10), ("%Y-%j", 8)];

pub(super) fn parse(text: &str) -> Option<SourceTime> {
    let text = text.trim();
    rfc_2822(text).or_else(|| zone_after_space(text)).or_else(|| by_pattern(text)).or_else(|| other_calendar(text))
}

/// RFC 2822, of which HTTP's dates are a part.
fn rfc_2822(text: &str) -> Option<SourceTime> {
    // A zone whose name the RFC does not know would be read as UTC.
    const ZONES: [&str; 12] = ["GMT", "UT", "UTC", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
    let last = text.rsplit(' ').next()?;
    if last.bytes().all(|byte| byte.is_ascii_alphabetic()) && !ZONES.contains(&last) {
        return None;
    }
    let spelled = text.strip_suffix(" UTC").map_or_else(|| text.to_owned(), |time| format!("{time} GMT"));
    let zoned = DateTimeParser::new().relaxed_weekday(true).parse_zoned_datetime(&spelled).ok()?;
    let form = if last == "GMT" { TimeFormat::Http } else { TimeFormat::Rfc2822 };
    Some(SourceTime { wall_clock: zoned.datetime(), offset: Some(zoned.offset()), form })
}

/// `2031-05-06 12:00:00 UTC`, `2031-05-06 14:00:00 +0200` and `2031-05-06 14:00:00 +0200 CEST`, as databases write.
fn zone_after_space(text: &str) -> Option<SourceTime> {
    let is_offset = |word: &str| word.starts_with(['+', '-']);
    let (time, zone) = match text.rsplit_once(' ')? {
        (time, zone) if is_offset(zone) => (time, zone),
        (rest, name) => match rest.rsplit_once(' ') {
            Some((time, zone)) if is_offset(zone) => (time, zone),
            _ if matches!(name, "UTC" | "GMT" | "Z") => (rest, "Z"),
            _ => return None,
        },
    };
    SourceTime::parse_iso(&format!("{time}{zone}"))
}

fn by_pattern(text: &str) -> Option<SourceTime> {
    PATTERNS.into_iter().find_map(|(pattern, form)| {
        let parts = strtime::parse(pattern, text).ok()?;
        let offset = parts.offset().or(form.has_zone().then_some(Offset::UTC));
        Some(SourceTime { wall_clock: parts.to_datetime().ok()?, offset, form })
    })
}

/// Only with a time, since the dates alone look like codes.
fn other_calendar(text: &str) -> Option<SourceTime> {
    let (date, time) = text.split_once('T')?;
    let (pattern, _) = OTHER_CALENDARS.into_iter().find(|(_, length)| date.len() == *length)?;
    SourceTime::parse_iso(&format!("{}T{time}", Date::strptime(pattern, date).ok()?))
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use crate::source_time::{Position, SourceTime};

    #[test]
    fn each_format_gives_the_instant_and_a_since_that_the_source_understands() {
        let zone = TimeZone::get("Europe/Amsterdam").unwrap();
        let iso = "2031-05-06T12:00:00Z";
        for (written, since) in [
            ("Tue, 06 May 2031 12:00:00 GMT", "Tue, 06 May 2031 12:00:00 GMT"),
            ("Tuesday, 06-May-31 12:00:00 GMT", "Tue, 06 May 2031 12:00:00 GMT"),
            ("Tue, 6 May 2031 14:00:00 +0200", "Tue, 06 May 2031 12:00:00 +0000"),
            ("6 May 2031 08:00 EDT", "Tue, 06 May 2031 12:00:00 +0000"),
            ("Tue, 06 May 2031 12:00:00 UTC", "Tue, 06 May 2031 12:00:00 +0000"),
            ("Tue May  6 14:00:00 2031", "2031-05-06T14:00:00"),
            ("Tue May 06 14:00:00 +0200 2031", iso),
            ("20310506T120000Z", "20310506T120000Z"),
            ("20310506T140000", "20310506T140000"),
            ("2031-05-06T14:00:00,000+0200", iso),
            ("2031-05-06 14:00:00+02", iso),
            ("2031-05-06 12:00:00 UTC", iso),
            ("2031-05-06 14:00:00.0000000 +02:00", iso),
            ("2031-05-06 14:00:00 +0200 CEST", iso),
            ("2031-W19-2T12:00:00Z", iso),
            ("2031-126T12:00:00Z", iso),
        ] {
            let time = SourceTime::parse(written).unwrap_or_else(|| panic!("{written} is not read"));
            let at = time.moment(&zone).unwrap();
            assert_eq!(at.to_string(), iso, "{written}");
            assert_eq!(Position::Time { at, form: time.form }.since(&zone), since, "{written}");
        }
    }

    #[test]
    fn a_zone_that_is_only_an_unknown_name_is_not_guessed() {
        for text in ["Tue, 06 May 2031 14:00:00 CEST", "2031-05-06 14:00:00 CEST"] {
            assert_eq!(SourceTime::parse(text), None, "{text}");
        }
    }
}
