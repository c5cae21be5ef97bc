//! The Python literals in the header of a `.npy` file: dictionaries, lists, tuples, strings, whole
//! numbers and booleans.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

/// Reads the rest of a string that began with `quote`.
fn string(letters: &mut Peekable<Chars>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        let letter = match letters.next()? {
            '\\' => letters.next()?,
            letter if letter == quote => return Some(text),
            letter => {
                text.push(letter);
                continue;
            }
        };
        let mut numbered = |digits| {
            char::from_u32(u32::from_str_radix(&String::from_iter(letters.take(digits)), 16).ok()?)
        };
        text.push(match letter {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'x' => numbered(2)?,
            'u' => numbered(4)?,
            'U' => numbered(8)?,
            other => other,
        });
    }
}

/// Parses a literal. A tuple becomes a list.
pub(crate) fn parse(literal: &str) -> Option<Value> {
    let (mut json, mut letters) = (String::new(), literal.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => json += &Value::from(string(&mut letters, letter)?).to_string(),
            '(' => json.push('['),
            ')' | ']' | '}' => {
                json.truncate(json.strip_suffix(',').unwrap_or(&json).len());
                json.push(if letter == '}' { '}' } else { ']' });
            }
            // Python 2 wrote an L behind a long number, and a u before a string.
            'u' if matches!(letters.peek(), Some('\'' | '"')) => {}
            'L' | ' ' | '\t' | '\r' | '\n' | '\0' => {}
            _ => json.push(letter.to_ascii_lowercase()),
        }
    }
    serde_json::from_str(&json).ok()
}

/// Writes a string as a literal of ASCII letters.
pub(crate) fn quoted(text: &str) -> String {
    let escaped = |letter: char| match letter {
        ' '..='~' if !['\\', '\''].contains(&letter) => letter.into(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    };
    format!("'{}'", String::from_iter(text.chars().map(escaped)))
}

/// Writes a tuple of items.
pub(crate) fn tuple(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("({})", String::from_iter(items.into_iter().map(|item| format!("{item}, "))))
}
