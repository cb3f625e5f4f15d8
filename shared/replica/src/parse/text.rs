use std::collections::HashMap;

use serde::de::IgnoredAny;

/// Appends a JSON string with its escapes resolved, or returns nothing if one is malformed.
///
/// serde_json would refuse half a surrogate pair, which systems that cut UTF-16 text to length do
/// send. It gets bytes of its own here, so that one such name does not stop a whole read.
pub(super) fn unescape(mut text: &[u8], plain: &mut Vec<u8>) -> Option<()> {
    while let Some(backslash) = memchr::memchr(b'\\', text) {
        plain.extend_from_slice(&text[..backslash]);
        text = &text[backslash..];
        if let Some(unit) = code_unit(text) {
            let units = std::iter::once(unit).chain(code_unit(&text[6..]));
            let length = match char::decode_utf16(units).next()? {
                Ok(character) => {
                    plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    character.len_utf16()
                }
                Err(_) => {
                    // No UTF-8 text holds the byte 0xFF.
                    plain.push(0xFF);
                    plain.extend_from_slice(&unit.to_be_bytes());
                    1
                }
            };
            text = &text[6 * length..];
        } else {
            plain.push(match text.get(1)? {
                b'b' => 0x08,
                b'f' => 0x0C,
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                same @ (b'"' | b'\\' | b'/') => *same,
                _ => return None,
            });
            text = &text[2..];
        }
    }
    plain.extend_from_slice(text);
    Some(())
}

/// Most names and values end within a few words, which take less time to test than a call of `memchr`.
#[inline]
pub(super) fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that is set marks the first zero byte.
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let mut passed = 0;
    for word in text.as_chunks::<8>().0.iter().take(5) {
        let [quotes, backslashes] = [b'"', b'\\'].map(|byte| u64::from_le_bytes(*word) ^ (ONES * u64::from(byte)));
        let found = zero_bytes(quotes) | zero_bytes(backslashes);
        if found != 0 {
            return Some(passed + found.trailing_zeros() as usize / 8);
        }
        passed += 8;
    }
    Some(passed + memchr::memchr2(b'"', b'\\', &text[passed..])?)
}

/// Reads a leading `\uXXXX`.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = text.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Whether a field describes the transport rather than the record.
pub(super) fn is_metadata(name: &[u8]) -> bool {
    name == b"__metadata"
        || name.starts_with(b"odata.")
        || (name.contains(&b'@') && name.windows(7).any(|part| part == b"@odata."))
}

/// Whether a value is an object whose only member is `__deferred`.
#[inline]
pub(super) fn is_deferred_link(value: &[u8]) -> bool {
    let is_alone = || serde_json::from_slice::<HashMap<&str, IgnoredAny>>(value).is_ok_and(|all| all.len() == 1);
    value.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"__deferred\"")) && is_alone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_quote_or_backslash_is_found_among_any_other_bytes() {
        for filler in (0..=u8::MAX).filter(|byte| !b"\"\\".contains(byte)) {
            assert_eq!(find_quote_or_backslash(&[filler; 50]), None);
            for (place, marks) in (0..49).zip([b"\"\\", b"\\\""].into_iter().cycle()) {
                let mut text = [filler; 50];
                text[place..place + 2].copy_from_slice(marks);
                assert_eq!(find_quote_or_backslash(&text), Some(place));
            }
        }
    }
}
