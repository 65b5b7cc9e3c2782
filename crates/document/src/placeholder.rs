//! The marks that a templating tool leaves in a manifest until it has run.

use std::ops::Range;

/// The first placeholder in a text: `${NAME}` as envsubst and Flux write it, with or without a default, `$(NAME)` as
/// Kustomize's variables do, `$NAME` in capitals, or a value that SOPS or a vault fills in. IAM's own `${aws:username}` is none.
pub fn find_placeholder(text: &str) -> Option<Range<usize>> {
    // Each of many openings that are never closed must not be followed to the end of the text.
    let mut missing = Vec::new();
    let of_variable = text.match_indices('$').find_map(|(start, _)| {
        let rest = text.get(start + 1..)?;
        let (inside, closer) =
            rest.strip_prefix('{').map(|it| (it, '}')).or(rest.strip_prefix('(').map(|it| (it, ')')))?;
        let after = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let ends_name = after.starts_with([closer, '=', '-', '/', '%', '#', '^', ','])
            || after.strip_prefix(':').is_some_and(|it| !it.starts_with(|c: char| c.is_ascii_alphabetic() || c == ':'));
        if !ends_name || after.len() == inside.len() || missing.contains(&closer) {
            return None;
        }
        let Some(length) = after.find(closer) else {
            missing.push(closer);
            return None;
        };
        Some(start..text.len() - after.len() + length + 1)
    });
    let of_shell = || {
        text.match_indices('$').find_map(|(start, _)| {
            let rest = text.get(start + 1..)?;
            let length = rest.len() - rest.trim_start_matches(|c: char| c.is_ascii_uppercase() || c == '_').len();
            (length > 1).then(|| start..start + 1 + length)
        })
    };
    let of_vault =
        || ["ENC[AES256_GCM,", "<path:"].iter().find_map(|mark| text.find(mark)).map(|start| start..text.len());
    of_variable.or_else(of_shell).or_else(of_vault)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_variables_and_leaves_those_of_iam() {
        let found = |text: &'static str| find_placeholder(text).and_then(|range| text.get(range));
        assert_eq!(found("a-${TEAM}-b"), Some("${TEAM}"));
        assert_eq!(found("$1 ${env:=prod}"), Some("${env:=prod}"));
        assert_eq!(found("${A/x/y}"), Some("${A/x/y}"));
        assert_eq!(found("$(NAMESPACE)"), Some("$(NAMESPACE)"));
        assert_eq!(found("team-$TEAM_NAME"), Some("$TEAM_NAME"));
        let unclosed = "${A-".repeat(1_000_000) + "$(B)";
        assert_eq!(find_placeholder(&unclosed), Some(4_000_000..4_000_004));
        for text in ["${aws:username}", "${AWS::Partition}", "${}", "${*}", "${A", "cost: $5", "é$"] {
            assert_eq!(found(text), None, "{text}");
        }
    }
}
