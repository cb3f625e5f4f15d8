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
