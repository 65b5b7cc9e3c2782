//! One key under one operator of a statement's `Condition`.

use std::cmp::Ordering;
use std::net::IpAddr;

use keelgate_sets::{Answer, Pattern, Token};

use super::Statement;
use super::context::{Context, Fact};
use super::pattern::{FilledPattern, matches};

/// One test, which holds if the key's value fits any of the values, or under a negated operator none.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Condition {
    /// Such as `ForAnyValue:StringLikeIfExists`.
    pub operator: String,
    /// As written.
    pub key: String,
    /// As written.
    pub values: Vec<String>,
}

#[derive(Clone, Copy)]
enum Comparison {
    Equal,
    EqualIgnoringCase,
    Like,
    Arn,
    Number(fn(Ordering) -> bool),
    Date(fn(Ordering) -> bool),
    Address,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quantifier {
    Single,
    All,
    Any,
}

struct Operator {
    comparison: Comparison,
    is_negated: bool,
    quantifier: Quantifier,
    if_exists: bool,
}

impl Operator {
    fn parse(name: &str) -> Option<Self> {
        let (quantifier, name) = match name.split_once(':') {
            Some(("ForAllValues", name)) => (Quantifier::All, name),
            Some(("ForAnyValue", name)) => (Quantifier::Any, name),
            Some(_) => return None,
            None => (Quantifier::Single, name),
        };
        let (name, if_exists) = name.strip_suffix("IfExists").map_or((name, false), |name| (name, true));
        let ordering = |name: &str| match name {
            "Equals" | "NotEquals" => Some(Ordering::is_eq as fn(Ordering) -> bool),
            "LessThan" => Some(Ordering::is_lt as _),
            "LessThanEquals" => Some(Ordering::is_le as _),
            "GreaterThan" => Some(Ordering::is_gt as _),
            "GreaterThanEquals" => Some(Ordering::is_ge as _),
            _ => None,
        };
        let comparison = match name {
            "StringEquals" | "StringNotEquals" | "BinaryEquals" => Comparison::Equal,
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" | "Bool" => Comparison::EqualIgnoringCase,
            "StringLike" | "StringNotLike" => Comparison::Like,
            "ArnEquals" | "ArnLike" | "ArnNotEquals" | "ArnNotLike" => Comparison::Arn,
            "IpAddress" | "NotIpAddress" => Comparison::Address,
            _ => match name.strip_prefix("Numeric") {
                Some(rest) => Comparison::Number(ordering(rest)?),
                None => Comparison::Date(ordering(name.strip_prefix("Date")?)?),
            },
        };
        Some(Self { comparison, is_negated: name.contains("Not"), quantifier, if_exists })
    }
}

impl Condition {
    /// Whether IAM has its operator.
    pub fn has_known_operator(&self) -> bool {
        self.operator == "Null" || Operator::parse(&self.operator).is_some()
    }

    /// Whether its operator is a negated one, such as `StringNotLike`.
    pub fn is_negated(&self) -> bool {
        self.operator.contains("Not")
    }

    /// Whether its operator reads `*` and `?` as wildcards.
    pub fn has_wildcards(&self) -> bool {
        Operator::parse(&self.operator).is_some_and(|it| matches!(it.comparison, Comparison::Like | Comparison::Arn))
    }

    /// The texts that it lists, and whether one value must be outside them. None unless it compares plain text.
    pub(super) fn listed_texts(&self, statement: &Statement, context: &Context) -> Option<(Vec<Pattern>, bool)> {
        if self.operator == "Null" {
            return Some((vec![Pattern::any()], !self.values.iter().any(|it| it.eq_ignore_ascii_case("false"))));
        }
        let Operator { comparison, is_negated, .. } = Operator::parse(&self.operator)?;
        let texts = |value: &String| {
            let filled = FilledPattern::filled(value, self.has_wildcards(), statement, context);
            match (comparison, filled.certainty) {
                (Comparison::Equal | Comparison::Like, Answer::Yes) => Some(filled.texts()),
                (Comparison::EqualIgnoringCase, Answer::Yes) => Some(filled.texts().ignoring_case()),
                _ => None,
            }
        };
        Some((self.values.iter().map(texts).collect::<Option<_>>()?, is_negated))
    }

    /// Whether it holds for a request.
    pub fn holds(&self, statement: &Statement, context: &Context) -> Answer {
        let given = match context.get(&self.key) {
            Fact::Unknown => return Answer::Unknown,
            Fact::Absent => &[],
            Fact::Is(given) => given,
        };
        if self.operator == "Null" {
            return self.values.iter().any(|value| value.eq_ignore_ascii_case(&given.is_empty().to_string())).into();
        }
        let Some(Operator { comparison, is_negated, quantifier, if_exists }) = Operator::parse(&self.operator) else {
            return Answer::Unknown;
        };
        let fits = |given: &String| {
            let is_listed =
                Answer::any(self.values.iter().map(|value| compare(comparison, given, value, statement, context)));
            if is_negated { !is_listed } else { is_listed }
        };
        match (given, quantifier) {
            // AWS documents that IfExists makes this hold, and that ForAnyValue makes it fail.
            ([], Quantifier::Any) if if_exists => Answer::Unknown,
            ([], _) if if_exists => Answer::Yes,
            // AWS documents that a set operator may take an empty string for an empty set.
            ([only], Quantifier::All) if only.is_empty() => fits(only).or(Answer::Unknown),
            ([only], Quantifier::Any) if only.is_empty() => fits(only).and(Answer::Unknown),
            (_, Quantifier::All) => Answer::all(given.iter().map(fits)),
            (_, Quantifier::Any) => Answer::any(given.iter().map(fits)),
            ([], Quantifier::Single) => is_negated.into(),
            ([given], Quantifier::Single) => fits(given),
            // AWS does not say what several values make of an operator for one.
            (_, Quantifier::Single) => Answer::Unknown,
        }
    }
}

fn compare(comparison: Comparison, given: &str, value: &str, statement: &Statement, context: &Context) -> Answer {
    let filled = |has_wildcards| FilledPattern::filled(value, has_wildcards, statement, context);
    let known = |result: Option<bool>| result.map_or(Answer::Unknown, Answer::from);
    match comparison {
        Comparison::Equal => filled(false).judge(given),
        Comparison::EqualIgnoringCase => filled(false).lowercase().judge(&given.to_lowercase()),
        Comparison::Like => filled(true).judge(given),
        Comparison::Arn => arn_is_like(&filled(true), given),
        Comparison::Number(accepts) => known(order(given, value, |text| text.parse::<f64>().ok()).map(accepts)),
        Comparison::Date(accepts) => known(order(given, value, moment).map(accepts)),
        Comparison::Address => known(is_in_network(given, value)),
    }
}

/// Each of an ARN's six parts is matched by itself.
fn arn_is_like(pattern: &FilledPattern, arn: &str) -> Answer {
    let parts: Vec<&[Token]> = pattern.tokens.splitn(6, |token| *token == Token::Char(':')).collect();
    if parts.len() < 6 || pattern.certainty != Answer::Yes {
        return pattern.judge(arn).and(if pattern.tokens == [Token::Any] { Answer::Yes } else { Answer::Unknown });
    }
    let mut given = arn.splitn(6, ':');
    let fits = |part: &[Token]| given.next().is_some_and(|text| matches(part, text));
    parts.into_iter().all(fits).into()
}

fn order<T: PartialOrd>(given: &str, value: &str, read: impl Fn(&str) -> Option<T>) -> Option<Ordering> {
    read(given)?.partial_cmp(&read(value)?)
}

fn moment(text: &str) -> Option<jiff::Timestamp> {
    text.parse().ok().or_else(|| jiff::Timestamp::from_second(text.parse().ok()?).ok())
}

fn is_in_network(address: &str, network: &str) -> Option<bool> {
    let bits = |text: &str| match text.parse().ok()? {
        IpAddr::V4(address) => Some((u128::from(address.to_bits()), 32)),
        IpAddr::V6(address) => Some((address.to_bits(), 128u32)),
    };
    let (base, length) = network.split_once('/').map_or((network, None), |(base, length)| (base, Some(length)));
    let ((address, own_width), (base, width)) = (bits(address)?, bits(base)?);
    let free = width.checked_sub(length.map_or(Some(width), |length| length.parse().ok())?)?;
    Some(own_width == width && (address ^ base).checked_shr(free).unwrap_or(0) == 0)
}
