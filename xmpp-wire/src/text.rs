//! Character data: what XML can carry, and escaping in both directions.

use std::borrow::Cow;

fn is_xml_char(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// Whether XML can carry every character of `text`.
pub fn is_xml_text(text: &str) -> bool {
    // A fold with no early exit is vectorised. 0xEF starts U+FFFE and U+FFFF.
    let suspect = text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == 0xEF));
    !suspect || text.chars().all(is_xml_char)
}

/// Escapes an element's content.
pub fn escape_text(text: &str) -> Cow<'_, str> {
    escape(text, |byte| matches!(byte, b'&' | b'<' | b'>' | b'\r'))
}

/// Escapes a value that goes between single quotes.
pub fn escape_attribute(value: &str) -> Cow<'_, str> {
    escape(value, |byte| matches!(byte, b'&' | b'<' | b'\'' | b'\t' | b'\n' | b'\r'))
}

fn escape(text: &str, is_special: impl Fn(u8) -> bool) -> Cow<'_, str> {
    if !text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + text.len() / 8);
    let mut copied = 0;
    for (at, byte) in text.bytes().enumerate().filter(|&(_, byte)| is_special(byte)) {
        escaped.push_str(&text[copied..at]);
        escaped.push_str(match byte {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'\'' => "&apos;",
            b'\t' => "&#9;",
            b'\n' => "&#10;",
            _ => "&#13;",
        });
        copied = at + 1;
    }
    escaped.push_str(&text[copied..]);
    Cow::Owned(escaped)
}

/// The character and the length of the reference that `text` starts with.
pub(crate) fn reference(text: &str) -> Option<(char, usize)> {
    // Some parsers refuse numbers that are padded with zeros beyond the longest needed.
    let end = text.bytes().take("&#x10FFFF;".len()).position(|byte| byte == b';')?;
    let character = match &text[1..end] {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        name => {
            let number = name.strip_prefix('#').filter(|number| !number.contains('+'))?;
            let (digits, radix) = number.strip_prefix('x').map_or((number, 10), |digits| (digits, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok()?).filter(|&c| is_xml_char(c))?
        }
    };
    Some((character, end + 1))
}

/// The value of an attribute that the parser has checked.
pub(crate) fn unescape_attribute(raw: &str) -> Cow<'_, str> {
    if raw.bytes().any(|byte| byte < b' ') {
        let spaced = raw.replace("\r\n", " ").replace(['\t', '\n', '\r'], " ");
        return Cow::Owned(unescape_text(&spaced).into_owned());
    }
    unescape_text(raw)
}

/// The text of content that the parser has checked, up to its first tag.
pub(crate) fn unescape_text(raw: &str) -> Cow<'_, str> {
    let next_special = |text: &str| memchr::memchr3(b'&', b'<', b'\r', text.as_bytes());
    if next_special(raw).is_none() {
        return Cow::Borrowed(raw);
    }
    let mut text = String::with_capacity(raw.len());
    let mut rest = raw;
    while let Some(at) = next_special(rest) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(after) = rest.strip_prefix('\r') {
            text.push('\n');
            rest = after.strip_prefix('\n').unwrap_or(after);
        } else if let Some((data, after)) = rest.strip_prefix("<![CDATA[").and_then(|data| data.split_once("]]>")) {
            text.push_str(&data.replace("\r\n", "\n").replace('\r', "\n"));
            rest = after;
        } else if let Some((character, length)) = rest.starts_with('&').then(|| reference(rest)).flatten() {
            text.push(character);
            rest = &rest[length..];
        } else {
            rest = "";
        }
    }
    text.push_str(rest);
    Cow::Owned(text)
}
