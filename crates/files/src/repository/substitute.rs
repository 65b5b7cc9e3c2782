//! Flux's `postBuild` substitution.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelgate_document::{Digest, Input, with_first_document};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// The variables of one Flux Kustomization.
#[derive(Debug, Clone, Default)]
pub(super) struct Variables {
    /// None for a value that is encrypted.
    pub(super) values: BTreeMap<String, Option<String>>,
    /// A ConfigMap or Secret of them is not in the repository, so any other name may have a value too.
    pub(super) is_open: bool,
    /// Of the objects that hold them.
    pub(super) sources: Vec<Digest>,
}

impl Variables {
    /// Flux leaves the text alone if there are none.
    pub(super) fn is_empty(&self) -> bool {
        self.values.is_empty() && !self.is_open
    }

    /// Fills in one rendered document. What cannot be known stays a placeholder. No line moves.
    pub(super) fn apply(&self, input: &mut Input) {
        if self.is_empty() || !input.text.contains("${") || opts_out(input) {
            return;
        }
        let (mut filled, mut rest) = (String::with_capacity(input.text.len()), input.text.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            filled.push_str(before);
            // What holds a `$` has no value here. Stopping at it keeps the time linear where braces are never closed.
            let inside = after.strip_prefix('{').and_then(|it| it.split_at_checked(it.find(['}', '$'])?));
            let inside = inside.and_then(|(it, left)| Some((it, left.strip_prefix('}')?)));
            let (text, left) =
                match (after.strip_prefix('$'), inside.and_then(|(it, left)| Some((self.value(it)?, left)))) {
                    (Some(left), _) => ("$", left),
                    (None, Some(found)) => found,
                    (None, None) => ("$", after),
                };
            filled.push_str(text);
            rest = left;
        }
        input.text = Arc::new(filled + rest);
        input.unknown_values = input.text.contains("${").then(|| Digest::of(&self.sources));
    }

    /// The value of what stands between the braces. None if it is not known, or is of a form that slices text.
    fn value<'v>(&'v self, inside: &'v str) -> Option<&'v str> {
        let operation = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = inside.strip_suffix(operation).filter(|name| !name.is_empty())?;
        let default = [":=", ":-", "="].iter().find_map(|start| operation.strip_prefix(start));
        let default = default.or(operation.is_empty().then_some("")).filter(|it| !it.contains(['$', '\n']))?;
        match self.values.get(name) {
            Some(value) => value.as_deref().map(|value| if value.is_empty() { default } else { value }),
            None => (!self.is_open).then_some(default),
        }
    }
}

fn opts_out(input: &Input) -> bool {
    let says_so = with_first_document(&input.name, &input.text, |node| {
        let marks = ["labels", "annotations"].map(|key| node?.at(&["metadata", key, OPT_OUT])?.as_str());
        marks.contains(&Some("disabled"))
    });
    says_so.unwrap_or(false)
}
