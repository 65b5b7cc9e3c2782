//! Wildcards and policy variables.

use keelgate_sets::{Answer, Pattern, Token, tokens_match};

use super::Statement;
use super::context::{Context, Fact};

/// A pattern from a statement, with its policy variables filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FilledPattern {
    pub(super) tokens: Vec<Token>,
    /// What a match counts for: unknown if a `*` stands in for a variable whose value is, and no if that has none.
    pub(super) certainty: Answer,
}

impl FilledPattern {
    /// Fills in a statement's variables. What they hold is never a wildcard.
    pub(super) fn filled(text: &str, has_wildcards: bool, statement: &Statement, context: &Context) -> Self {
        let (mut pattern, mut rest) = (Self { tokens: Vec::new(), certainty: Answer::Yes }, text);
        while let Some((before, (variable, after))) = rest
            .split_once("${")
            .filter(|_| statement.has_variables)
            .and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            pattern.tokens.extend(tokens(before, has_wildcards));
            let (key, default) =
                variable.split_once(',').map_or((variable, None), |(key, default)| (key, Some(default.trim())));
            match (key.trim(), context.get(key.trim()), default) {
                (special @ ("*" | "?" | "$"), ..) => pattern.tokens.extend(tokens(special, false)),
                (_, Fact::Is([value]), _) => pattern.tokens.extend(tokens(value, false)),
                (_, Fact::Absent, Some(default)) => pattern.tokens.extend(tokens(default.trim_matches('\''), false)),
                (_, Fact::Absent, None) => pattern.certainty = Answer::No,
                _ => {
                    pattern.tokens.push(Token::Any);
                    pattern.certainty = pattern.certainty.and(Answer::Unknown);
                }
            }
            rest = after;
        }
        pattern.tokens.extend(tokens(rest, has_wildcards));
        pattern
    }

    /// An item of `Resource` or `NotResource`.
    pub(super) fn of_resource(text: &str, statement: &Statement, context: &Context) -> Self {
        let mut pattern = Self::filled(text, true, statement, context);
        let fields = pattern.tokens.split(|token| *token == Token::Char(':')).count();
        // AWS documents that it completes a short ARN with wildcards, but its simulator is reported not to.
        if text.starts_with("arn:") && fields < 6 && pattern.tokens.last() != Some(&Token::Any) {
            pattern.tokens.push(Token::Any);
            pattern.certainty = pattern.certainty.and(Answer::Unknown);
        }
        pattern
    }

    pub(super) fn lowercase(mut self) -> Self {
        let lower = |token| match token {
            Token::Char(character) => Token::Char(character.to_lowercase().next().unwrap_or(character)),
            wildcard => wildcard,
        };
        self.tokens = self.tokens.into_iter().map(lower).collect();
        self
    }

    /// The texts that it matches, whatever its certainty.
    pub(super) fn texts(&self) -> Pattern {
        self.tokens.iter().copied().collect()
    }

    pub(super) fn judge(&self, text: &str) -> Answer {
        self.certainty.and(matches(&self.tokens, text).into())
    }
}

pub(super) fn matches(tokens: &[Token], text: &str) -> bool {
    tokens_match(tokens.iter().copied(), text.chars().map(Token::Char))
}

/// Whether `text` matches a pattern in which `*` is any text, and `?` any one character.
pub fn is_like(pattern: &str, text: &str) -> bool {
    tokens_match(tokens(pattern, true), text.chars().map(Token::Char))
}

/// Whether a text has a `*` or a `?`, and so is a pattern to IAM.
pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// The same for actions, whose names are ASCII and whose case does not count.
pub(super) fn is_like_action(pattern: &str, action: &str) -> bool {
    let lower = |token| if let Token::Char(it) = token { Token::Char(it.to_ascii_lowercase()) } else { token };
    tokens_match(tokens(pattern, true).map(lower), tokens(action, false).map(lower))
}

fn tokens(text: &str, has_wildcards: bool) -> impl Iterator<Item = Token> + Clone {
    text.chars().map(move |character| match character {
        '*' if has_wildcards => Token::Any,
        '?' if has_wildcards => Token::One,
        literal => Token::Char(literal),
    })
}
