//! One declaration from cbindgen, with its comment.

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Constant,
    Handle,
    Type,
    Function,
}

pub struct Declaration {
    pub kind: Kind,
    pub name: String,
    comment: Vec<String>,
    code: String,
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|it| !it.is_empty())
}

fn as_comment(lines: &[String], indent: &str) -> String {
    match lines {
        [only] => format!("{indent}/** {only} */\n"),
        _ => {
            let line = |line| format!("{indent} * {line}").trim_end().to_owned() + "\n";
            format!("{indent}/**\n{}{indent} */\n", lines.iter().map(line).collect::<String>())
        }
    }
}

/// Splits text that starts inside a comment into the comment's lines and the code after it.
fn rest_of_comment(text: &str) -> (Vec<String>, &str) {
    let (comment, rest) = text.split_once("*/\n").unwrap();
    let line = |line: &str| line.trim().trim_start_matches('*').trim().to_owned();
    (comment.trim().lines().map(line).collect(), rest)
}

impl Declaration {
    /// Parses one paragraph of cbindgen's output. Returns `None` if the paragraph declares nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let is_ours = |word: &&str| word.to_lowercase().starts_with("kvikio_");
        let first = words(text).find(is_ours)?;
        let text =
            text.trim().strip_prefix("/**").unwrap_or_else(|| panic!("{first} has no comment"));
        let (comment, code) = rest_of_comment(text);
        let (kind, name) = match words(code).next() {
            Some("define") => (Kind::Constant, words(code).nth(1)),
            Some("typedef") if code.starts_with("typedef struct") && !code.contains('{') => {
                (Kind::Handle, words(code).nth(2))
            }
            Some("typedef") => (Kind::Type, words(code).find(is_ours)),
            _ => (Kind::Function, words(code.split('(').next()?).next_back()),
        };
        Some(Self { kind, name: name?.into(), comment, code: code.into() })
    }

    /// Returns whether this Rust source defines the item.
    pub fn is_defined_in(&self, source: &str) -> bool {
        let words: Vec<_> = words(source).collect();
        words.windows(3).any(|it| {
            matches!(it[..2], ["pub", "const" | "struct" | "type"] | ["C", "fn"])
                && it[2] == self.name
        })
    }

    fn parameters(&self) -> Vec<&str> {
        let list = self.code.split(['(', ')']).nth(1).unwrap();
        list.split(',').map(str::trim).filter(|&parameter| parameter != "void").collect()
    }

    /// Returns the function's name and the names of its parameters, for the reference.
    pub fn call(&self) -> String {
        let names = self.parameters().into_iter().filter_map(|it| words(it).next_back());
        format!("{}({})", self.name, names.collect::<Vec<_>>().join(", "))
    }

    /// Returns the comment's first sentence, for the reference.
    pub fn summary(&self) -> String {
        self.comment.join(" ").split(". ").next().unwrap().trim_end_matches('.').into()
    }

    fn frees(&self) -> bool {
        ["_free", "_close", "_detach", "_abort"].iter().any(|verb| self.name.ends_with(verb))
    }

    /// Derives the "Ownership" line from the name and the parameters, which keeps the API regular.
    fn ownership(&self) -> String {
        let parameters = self.parameters();
        let made =
            parameters.iter().find_map(|it| it.strip_prefix("struct ")?.strip_suffix(" **out"));
        let raw = self.name.strip_suffix("_create").or(self.name.strip_suffix("_alloc"));
        let subject = parameters.first().and_then(|it| words(it).next_back()).unwrap_or_default();
        let takes = |name| parameters.iter().any(|it| it.ends_with(name));
        match made.or(raw).filter(|_| self.code.contains("**out")) {
            _ if self.frees() => format!("frees `{subject}`"),
            Some("kvikio_future") if self.name.contains("_start_") && !takes("*buffer") => {
                "free or detach `out`".into()
            }
            Some("kvikio_future") if self.name.ends_with("_pappend") => {
                "on a stream, the memory is in use until it is copied. Free or detach `out`".into()
            }
            Some("kvikio_future") => {
                "the request uses the memory until it completes. Free or detach `out`".into()
            }
            Some(kind @ ("kvikio_file" | "kvikio_array" | "kvikio_series")) => {
                format!("close `out` with {kind}_close")
            }
            Some(kind) => format!("free `out` with {kind}_free"),
            None if takes("*user") => "keeps `user` until the last call of `callback`".into(),
            None if takes("*allocator") => {
                "keeps `user` until the allocator is replaced and all its memory is freed".into()
            }
            None if self.name.ends_with("_launch") => {
                "the arrays are in use until the work has ended".into()
            }
            None if ["_copy", "_fill", "_put"].iter().any(|verb| self.name.ends_with(verb)) => {
                "on a stream, the memory is in use until the work has ended".into()
            }
            None if self.code.contains("**") || self.code.starts_with("const char *") => {
                "the library owns the result; do not free it".into()
            }
            None => "unchanged".into(),
        }
    }

    fn whole_comment(&self) -> Vec<String> {
        let mut lines = self.comment.clone();
        if self.kind != Kind::Function {
            return lines;
        }
        if !lines.last().unwrap().starts_with("Errors: ") {
            assert!(!self.code.starts_with("kvikio_status"), "{} lists no errors", self.name);
            lines.extend([String::new(), "Errors: none.".into()]);
        }
        let threads = match self.frees() {
            true => "any, after all other calls with the handle have returned",
            false if self.name.contains("last_error") => "each thread has its own last error",
            false => "any",
        };
        lines.extend([format!("Ownership: {}.", self.ownership()), format!("Threads: {threads}.")]);
        lines
    }

    /// Returns the declaration as the header shows it.
    pub fn in_c(&self) -> String {
        let mut parts = self.code.split("  /**");
        let start = as_comment(&self.whole_comment(), "") + parts.next().unwrap();
        parts
            .map(rest_of_comment)
            .fold(start, |text, (comment, code)| text + &as_comment(&comment, "  ") + code)
    }
}
