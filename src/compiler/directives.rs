//! Finds the files that a source may include or test for.
//!
//! The scan may find too many files, but never too few. So it evaluates no condition, and does not
//! follow comments or strings from line to line, where one misread quote could hide a directive.

use std::borrow::Cow;

use memchr::{memchr_iter, memchr2_iter, memmem};

/// The most bytes of a directive that are read, so that the time stays linear in the text's size.
const MAX_DIRECTIVE: usize = 4200;

/// The words that test whether a file exists. The last appears in libraries' wrapper macros.
pub(crate) const FILE_TESTS: [&str; 3] = ["has_include", "has_embed", "HAS_INCLUDE"];

/// A place where a source names a file.
#[derive(Debug, PartialEq)]
pub(crate) enum FileReference {
    /// A literal name. If `is_quoted`, the search starts in the folder of the including file.
    File { name: Vec<u8>, is_quoted: bool },
    /// A directive whose file only the preprocessor can tell.
    UnknownFile,
    /// A `__has_include` whose file only the preprocessor can tell.
    UnknownTest,
}

/// Returns every reference to a file in the text. Trigraphs count as an unknown file.
pub(crate) fn file_references(text: &[u8]) -> Vec<FileReference> {
    let text = &*spliced(text);
    let from = |start: usize| &text[start..text.len().min(start + MAX_DIRECTIVE)];
    let directives = memchr2_iter(b'#', b'%', text).filter_map(|at| {
        let rest = from(at).strip_prefix(b"#").or(from(at).strip_prefix(b"%:"))?;
        starts_a_line(&text[..at]).then(|| directive(rest)).flatten()
    });
    let tests = (FILE_TESTS.iter())
        .flat_map(|name| memmem::find_iter(text, name))
        .flat_map(|at| test(&text[at.saturating_sub(MAX_DIRECTIVE)..at], from(at)))
        .flatten();
    let has_trigraphs =
        ["??=", "??/"].iter().any(|mark| memmem::find(text, mark.as_bytes()).is_some());
    directives.chain(tests).chain(has_trigraphs.then_some(FileReference::UnknownFile)).collect()
}

/// Returns the text with each line that ends in a backslash joined to the next.
fn spliced(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut joined, mut copied) = (Vec::new(), 0);
    for at in memchr_iter(b'\\', text) {
        let splice = match text[at..] {
            [_, b'\r', b'\n', ..] => 3,
            [_, b'\n', ..] => 2,
            _ => continue,
        };
        joined.extend_from_slice(&text[copied..at]);
        copied = at + splice;
    }
    if copied == 0 {
        return text.into();
    }
    joined.extend_from_slice(&text[copied..]);
    joined.into()
}

fn is_blank(letter: &u8) -> bool {
    b" \t\r\x0b\x0c".contains(letter)
}

fn is_in_word(letter: &u8) -> bool {
    letter.is_ascii_alphanumeric() || *letter == b'_'
}

fn starts_a_line(before: &[u8]) -> bool {
    const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
    let end = before.iter().rposition(|letter| !is_blank(letter) || *letter == b'\r');
    let before = &before[..end.map_or(0, |last| last + 1)];
    matches!(before, [] | [.., b'\n' | b'\r'] | [.., b'*', b'/'] | BYTE_ORDER_MARK)
}

/// Skips blanks and comments. Returns `None` if a comment does not end within the text.
fn skip_blanks(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        text = &text[text.iter().take_while(|letter| is_blank(letter)).count()..];
        let Some(comment) = text.strip_prefix(b"/*") else { return Some(text) };
        text = &comment[memmem::find(comment, b"*/")? + 2..];
    }
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    const LONGEST: usize = 64;
    text.split_at(text.iter().take(LONGEST).take_while(|letter| is_in_word(letter)).count())
}

fn directive(after_hash: &[u8]) -> Option<FileReference> {
    let is_cut = |rest: &[u8]| rest.is_empty() && after_hash.len() >= MAX_DIRECTIVE - 2;
    match skip_blanks(after_hash).map(word) {
        Some((b"include" | b"include_next" | b"embed", rest)) => {
            Some(file(rest).unwrap_or(FileReference::UnknownFile))
        }
        Some((_, rest)) if !is_cut(rest) => None,
        _ => Some(FileReference::UnknownFile),
    }
}

/// Reads a test for a file. `text` starts with one of the [`FILE_TESTS`].
fn test(before: &[u8], text: &[u8]) -> [Option<FileReference>; 2] {
    let line = &before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..];
    let after_hash = skip_blanks(line).and_then(|line| line.strip_prefix(b"#"));
    let (directive, since) = after_hash.and_then(skip_blanks).map(word).unwrap_or_default();
    let operand = skip_blanks(word(text).1).and_then(|rest| rest.strip_prefix(b"("));
    let named = operand.and_then(file);
    let is_wrapper = text[0].is_ascii_uppercase();
    let is_known = match directive {
        // A fallback definition of `__has_include` itself.
        b"define" if since.trim_ascii_start() == b"__" => true,
        // A wrapper may expand its operand.
        _ if is_wrapper => operand.is_none(),
        b"if" | b"elif" => operand.is_none() || named.is_some(),
        // Quotes in a macro mean the folder of whichever file uses it.
        b"define" => {
            matches!(named, Some(FileReference::File { is_quoted: false, .. }))
                && !since.contains(&b'(')
        }
        _ => operand.is_none(),
    };
    [named, (!is_known).then_some(FileReference::UnknownTest)]
}

fn file(operand: &[u8]) -> Option<FileReference> {
    let (closer, rest) = match skip_blanks(operand)? {
        [b'"', rest @ ..] => (b'"', rest),
        [b'<', rest @ ..] => (b'>', rest),
        _ => return None,
    };
    let end = memchr::memchr2(closer, b'\n', rest).filter(|&end| rest[end] == closer)?;
    Some(FileReference::File { name: rest[..end].to_vec(), is_quoted: closer == b'"' })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quoted(name: &str) -> FileReference {
        FileReference::File { name: name.into(), is_quoted: true }
    }

    #[test]
    fn every_spelling_of_a_directive_is_found() {
        for text in [
            "#include \"a b.h\"",
            "\u{feff}\t# include\"a b.h\" // why",
            "int x;\r\n%:include_next \"a b.h\"\r\n",
            "/* one\n two */ #/* three\n */include /**/ \"a b.h\"",
            "#inc\\\nlude \\\r\n \"a \\\nb.h\"",
            "#if 0\nit's R\"( /*\n#else\n#embed \"a b.h\"\n#endif",
            "#if __has_include ( \"a b.h\" )",
            "#elif defined(__has_include) && __has_include(\"a b.h\")",
            "#\rinclude \"a b.h\"",
        ] {
            assert_eq!(file_references(text.as_bytes()), [quoted("a b.h")], "{text:?}");
        }
        let angled = FileReference::File { name: "a/b".into(), is_quoted: false };
        assert_eq!(file_references(b"#include<a/b>"), [angled]);
    }

    #[test]
    fn what_only_the_preprocessor_can_tell_is_unknown() {
        let far = |filler: &str| format!("#{filler}include \"a.h\"");
        let long = (MAX_DIRECTIVE - 8..MAX_DIRECTIVE + 2).map(|count| far(&" ".repeat(count)));
        let texts = ["#include NAME", "#include <a\n>", "??=include \"a.h\""].map(String::from);
        for text in long.chain(texts).chain([far(&format!("/*{}*/", "x".repeat(MAX_DIRECTIVE)))]) {
            assert_eq!(file_references(text.as_bytes()), [FileReference::UnknownFile], "{text:?}");
        }
        for text in [
            "#if __has_include(NAME)",
            "#define HAS(x) __has_include(x)",
            "#define HAS(x) __has_include(<x.h>)",
            "#define HAS __has_include",
            "#define HAVE __has_include(\"a.h\")",
            "#if LIB_HAS_INCLUDE(<NAME.h>)",
        ] {
            assert!(
                file_references(text.as_bytes()).contains(&FileReference::UnknownTest),
                "{text:?}"
            );
        }
    }

    #[test]
    fn talk_of_a_directive_is_none() {
        let text = "// #include NAME\n * #include <a>\n#included\n#ifndef __has_include\n#define __has_include(x) 0\nx % 2;\n#";
        assert_eq!(file_references(text.as_bytes()), []);
    }

    #[test]
    fn no_text_before_a_directive_hides_it() {
        let pieces =
            ["#", "%:", "/*", "*/", "\"", "<", "\\", "\n", "\r", " ", "include", "has_include("];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let junk: String =
                (0..random.usize(..12)).flat_map(|_| random.choice(pieces)).collect();
            let text = format!("{junk};\n#include \"a.h\"\n{junk}");
            assert!(file_references(text.as_bytes()).contains(&quoted("a.h")), "{text:?}");
        }
    }
}
