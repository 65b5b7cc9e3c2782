//! Writes CEL. Text from a Policy's patterns and messages enters an expression only through [`quote`].

use std::fmt::{self, Write};

use crate::policy::Glob;

/// A boolean expression. What is settled beforehand is folded away, so that nothing is printed that cannot matter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Test {
    Settled(bool),
    /// An expression to evaluate at admission. It binds at least as tightly as `&&`, so it can be joined without
    /// parentheses.
    Open(String),
}

impl Test {
    pub(super) const ALWAYS: Self = Self::Settled(true);
    pub(super) const NEVER: Self = Self::Settled(false);

    pub(super) fn all(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::join(terms, false, |open| open.join(" && "))
    }

    pub(super) fn any(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::join(terms, true, |open| format!("({})", open.join(" || ")))
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Settled(value) => Self::Settled(!value),
            Self::Open(text) => Self::Open(format!("!({text})")),
        }
    }

    fn join(terms: impl IntoIterator<Item = Self>, decisive: bool, join: impl Fn(&[String]) -> String) -> Self {
        let mut open = Vec::new();
        for term in terms {
            match term {
                Self::Settled(value) if value == decisive => return term,
                Self::Settled(_) => {}
                Self::Open(text) => open.push(text),
            }
        }
        open.dedup();
        match open.as_slice() {
            [] => Self::Settled(!decisive),
            [only] => Self::Open(only.clone()),
            several => Self::Open(join(several)),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settled(value) => value.fmt(f),
            Self::Open(text) => f.write_str(text),
        }
    }
}

/// A string literal in plain ASCII. `$` and `{` are escaped too, so that neither Flux nor Helm takes it for a template.
pub(super) fn quote(text: &str) -> String {
    let mut literal = String::from('\'');
    for character in text.chars() {
        let _ = match character {
            '\'' | '\\' => write!(literal, "\\{character}"),
            ' '..='~' if !matches!(character, '$' | '{') => literal.write_char(character),
            '\0'..='\u{ffff}' => write!(literal, "\\u{:04x}", u32::from(character)),
            _ => write!(literal, "\\U{:08x}", u32::from(character)),
        };
    }
    literal + "'"
}

/// Whether the string `value` is one of these.
pub(super) fn is_among(value: &str, texts: &[&str]) -> Test {
    match texts.iter().map(|text| quote(text)).collect::<Vec<_>>().as_slice() {
        [] => Test::NEVER,
        [only] => Test::Open(format!("{value} == {only}")),
        several => Test::Open(format!("{value} in [{}]", several.join(", "))),
    }
}

/// Whether a field of a matcher takes in the string `value`. A field that is left out takes in all.
pub(super) fn fits(value: &str, patterns: &[Glob]) -> Test {
    if patterns.is_empty() || patterns.iter().any(Glob::is_everything) {
        return Test::ALWAYS;
    }
    let literals: Vec<&str> = patterns.iter().filter(|it| it.is_literal()).map(Glob::as_str).collect();
    let wildcards = patterns.iter().filter(|it| !it.is_literal()).map(|pattern| {
        Test::Open(match pattern.as_str().split('*').collect::<Vec<_>>().as_slice() {
            [start, ""] => format!("{value}.startsWith({})", quote(start)),
            ["", end] => format!("{value}.endsWith({})", quote(end)),
            pieces => {
                let pieces: Vec<String> = pieces.iter().map(|piece| as_regex(piece)).collect();
                format!("{value}.matches({})", quote(&format!("(?s)\\A{}\\z", pieces.join(".*"))))
            }
        })
    });
    Test::any([is_among(value, &literals)].into_iter().chain(wildcards))
}

/// RE2 takes any punctuation after a backslash for itself.
fn as_regex(text: &str) -> String {
    text.chars().flat_map(|it| it.is_ascii_punctuation().then_some('\\').into_iter().chain([it])).collect()
}
