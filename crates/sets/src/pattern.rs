//! Patterns of text, as Policies, RBAC, IAM and CEL write them.

use std::fmt;
use std::rc::Rc;

/// The text that replaces a `*` in an example. Nobody writes a pattern that singles it out.
pub const UNNAMED: &str = "<any>";
/// An intersection that takes more patterns than this is not written out.
const MAX_ALTERNATIVES: usize = 32;
/// An intersection is not computed either if the lengths of the two patterns, after the start that they share, multiply
/// to more than this.
const MAX_CELLS: usize = 20_000;

/// One place of a [`Pattern`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Token {
    /// This character.
    Char(char),
    /// This character, which is given in lower case, in any case.
    AnyCase(char),
    /// Any one character.
    One,
    /// Any text, also none.
    Any,
}

impl Token {
    /// Whether this token matches every character that `other` matches. Always false if `other` is a `*`.
    #[inline]
    fn covers(self, other: Self) -> bool {
        match (self, other) {
            (_, Self::Any) => false,
            (Self::One, _) => true,
            (Self::AnyCase(own), Self::Char(other)) => other.to_lowercase().next() == Some(own),
            _ => self == other,
        }
    }

    /// The narrower of two tokens, or `None` if no character matches both.
    fn narrower(self, other: Self) -> Option<Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }
}

/// A set of texts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Rc<[Token]>);

impl FromIterator<Token> for Pattern {
    fn from_iter<I: IntoIterator<Item = Token>>(tokens: I) -> Self {
        let mut tokens: Vec<Token> = tokens.into_iter().collect();
        tokens.dedup_by(|later, earlier| (*later, *earlier) == (Token::Any, Token::Any));
        Self(tokens.into())
    }
}

impl Pattern {
    /// Every text.
    pub fn any() -> Self {
        Self::prefix("")
    }

    /// One text.
    pub fn literal(text: &str) -> Self {
        text.chars().map(Token::Char).collect()
    }

    /// The texts that begin with `start`.
    pub fn prefix(start: &str) -> Self {
        start.chars().map(Token::Char).chain([Token::Any]).collect()
    }

    /// `*` is any text, and nothing else is special.
    pub fn glob(text: &str) -> Self {
        text.chars().map(|it| if it == '*' { Token::Any } else { Token::Char(it) }).collect()
    }

    /// `*` is any text, and `?` any one character.
    pub fn wildcard(text: &str) -> Self {
        Self::glob(text).0.iter().map(|it| if *it == Token::Char('?') { Token::One } else { *it }).collect()
    }

    /// A text of this pattern, followed by one of the other.
    #[must_use]
    pub fn then(&self, other: &Self) -> Self {
        self.0.iter().chain(other.0.iter()).copied().collect()
    }

    /// The same pattern, in which case does not count.
    #[must_use]
    pub fn ignoring_case(&self) -> Self {
        let loosen = |token: &Token| match *token {
            Token::Char(it) if it.is_lowercase() || it.is_uppercase() => {
                Token::AnyCase(it.to_lowercase().next().unwrap_or(it))
            }
            other => other,
        };
        self.0.iter().map(loosen).collect()
    }

    /// What all of its texts start with, and the tokens after that.
    pub(crate) fn split_head(&self) -> (String, &[Token]) {
        let head: String =
            self.0.iter().map_while(|it| if let Token::Char(it) = it { Some(*it) } else { None }).collect();
        let rest = self.0.get(head.chars().count()..).unwrap_or_default();
        (head, rest)
    }

    /// What all of its texts start with.
    pub fn head(&self) -> String {
        self.split_head().0
    }

    /// Its text, if it has only one.
    pub fn as_literal(&self) -> Option<String> {
        let (head, rest) = self.split_head();
        rest.is_empty().then_some(head)
    }

    /// Whether it is [`Self::any`].
    pub fn is_any(&self) -> bool {
        *self.0 == [Token::Any]
    }

    /// Whether it matches the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        tokens_match(self.0.iter().copied(), text.chars().map(Token::Char))
    }

    /// True only if it matches every text that `other` does. It is exact for patterns without `?`.
    pub fn includes(&self, other: &Self) -> bool {
        tokens_match(self.0.iter().copied(), other.0.iter().copied())
    }

    /// One of its texts, which as few other patterns match as can be.
    pub fn example(&self) -> String {
        self.filled(UNNAMED)
    }

    /// One of its texts, with `filling` in place of each `*`.
    pub fn filled(&self, filling: &str) -> String {
        let mut text = String::new();
        for token in self.0.iter() {
            match token {
                Token::Char(it) | Token::AnyCase(it) => text.push(*it),
                Token::One => text.push('~'),
                Token::Any => text.push_str(filling),
            }
        }
        text
    }

    /// True only if they share no text, as their first or last characters show.
    pub(crate) fn is_apart_from(&self, other: &Self) -> bool {
        fn clash<'t>(a: impl Iterator<Item = &'t Token>, b: impl Iterator<Item = &'t Token>) -> bool {
            a.zip(b).take_while(|(a, b)| **a != Token::Any && **b != Token::Any).any(|(a, b)| a.narrower(*b).is_none())
        }
        clash(self.0.iter(), other.0.iter()) || clash(self.0.iter().rev(), other.0.iter().rev())
    }

    /// Patterns that together match the texts that both match. None if those would be too many.
    pub fn intersection(&self, other: &Self) -> Option<Vec<Self>> {
        match () {
            () if self.is_apart_from(other) => return Some(Vec::new()),
            () if self.includes(other) => return Some(vec![other.clone()]),
            () if other.includes(self) => return Some(vec![self.clone()]),
            () => {}
        }
        let shared: Vec<Token> = self.0.iter().zip(other.0.iter()).map_while(|(a, b)| a.narrower(*b)).collect();
        let (own, others) = (self.0.get(shared.len()..)?, other.0.get(shared.len()..)?);
        let rests = (own.len() * others.len() <= MAX_CELLS).then(|| intersect(own, others))??;
        Some(rests.iter().map(|rest| shared.iter().chain(rest.0.iter()).copied().collect()).collect())
    }
}

/// Whether the pattern `outer` matches all of `inner`, which is a text's characters or another pattern.
///
/// It allocates nothing, and backtracks only to the last `*`, so it takes at most the product of the two lengths.
pub fn tokens_match(
    mut outer: impl Iterator<Item = Token> + Clone,
    mut inner: impl Iterator<Item = Token> + Clone,
) -> bool {
    let mut last_star = None;
    loop {
        let is_on_track = match outer.next() {
            Some(Token::Any) if outer.clone().next().is_none() => return true,
            Some(Token::Any) => {
                last_star = Some((outer.clone(), inner.clone()));
                true
            }
            Some(wanted) => inner.next().is_some_and(|given| wanted.covers(given)),
            None if inner.next().is_none() => return true,
            None => false,
        };
        if !is_on_track {
            let Some((after_star, swallowed)) = &mut last_star else { return false };
            if swallowed.next().is_none() {
                return false;
            }
            (outer, inner) = (after_star.clone(), swallowed.clone());
        }
    }
}

/// Intersects two patterns by dynamic programming over their suffixes, from the shortest to the whole. Gives `None` if
/// the result takes too many patterns.
fn intersect(a: &[Token], b: &[Token]) -> Option<Vec<Pattern>> {
    let after = |token: Token, rests: &[Pattern]| -> Vec<Pattern> {
        rests.iter().map(|rest| [token].into_iter().chain(rest.0.iter().copied()).collect()).collect()
    };
    let mut below: Vec<Vec<Pattern>> = Vec::new();
    for own in [None].into_iter().chain(a.iter().rev().copied().map(Some)) {
        let mut row: Vec<Vec<Pattern>> = Vec::new();
        for (length, other) in [None].into_iter().chain(b.iter().rev().copied().map(Some)).enumerate() {
            let without_own = below.get(length).map_or(&[][..], Vec::as_slice);
            let without_other = row.last().map_or(&[][..], Vec::as_slice);
            let without_both = length.checked_sub(1).and_then(|it| below.get(it)).map_or(&[][..], Vec::as_slice);
            let found = match (own, other) {
                (None, None) => vec![Pattern::literal("")],
                (Some(Token::Any), Some(Token::Any)) => after(Token::Any, &[without_own, without_other].concat()),
                (Some(Token::Any), None) => without_own.to_vec(),
                (None, Some(Token::Any)) => without_other.to_vec(),
                (Some(Token::Any), Some(token)) => [without_own.to_vec(), after(token, without_other)].concat(),
                (Some(token), Some(Token::Any)) => [without_other.to_vec(), after(token, without_own)].concat(),
                (Some(own), Some(other)) => own.narrower(other).map(|it| after(it, without_both)).unwrap_or_default(),
                (None, Some(_)) | (Some(_), None) => Vec::new(),
            };
            row.push(Some(widest(found)).filter(|kept| kept.len() <= MAX_ALTERNATIVES)?);
        }
        below = row;
    }
    below.pop()
}

/// Drops each pattern that another one includes, and puts the longest first, since those make the clearest examples.
fn widest(patterns: Vec<Pattern>) -> Vec<Pattern> {
    let mut kept: Vec<Pattern> = Vec::new();
    for pattern in patterns {
        if !kept.iter().any(|other| other.includes(&pattern)) {
            kept.retain(|other| !pattern.includes(other));
            kept.push(pattern);
        }
    }
    kept.sort_by_key(|pattern| std::cmp::Reverse(pattern.0.len()));
    kept
}

/// `*` is any text, and `\*` a star.
impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|token| match token {
            Token::Char('*') => formatter.write_str("\\*"),
            Token::Char(it) | Token::AnyCase(it) => write!(formatter, "{it}"),
            Token::One => formatter.write_str("?"),
            Token::Any => formatter.write_str("*"),
        })
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.to_string())
    }
}
