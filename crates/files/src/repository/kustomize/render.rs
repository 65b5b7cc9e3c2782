//! Writes the staged files to a scratch folder, runs Kustomize there, and traces its output back to the sources.

use std::collections::HashMap;
use std::sync::Arc;

use keelgate_document::{Bearing, Digest, GrantLimits, Location, Unread};

use super::staging::{FileRole, Staging};
use crate::repository::job::{Outcome, digest_of_file, unread};
use crate::repository::programs::{Failure, Scratch};
use crate::repository::source_lines::{self, KustomizeSources};

impl Staging<'_, '_> {
    pub(super) fn build(mut self, root: Location) -> Outcome {
        let mut outcome = Outcome { used: std::mem::take(&mut self.used), ..Outcome::default() };
        let texts: HashMap<&str, (Arc<str>, Arc<String>)> =
            (self.copied.iter().filter(|(.., kind)| *kind != FileRole::Data))
                .filter_map(|(copy, path, _)| {
                    Some((copy.as_str(), (self.workspace.name(path), self.workspace.text(path).ok()?)))
                })
                .collect();
        let output = match self.run(&mut outcome) {
            Ok(output) => output,
            Err(failure) => {
                let of_charts = self.charts.iter().map(|(_, release)| release.digest(self.workspace));
                let listed = Digest::of(self.kustomizations.iter().map(|(_, text)| text.as_bytes()));
                let digest = Digest::of(
                    of_charts.chain(self.remote.iter().map(|it| it.digest)).chain([listed, self.digest(|_| true)]),
                );
                let mut whole = unread("the Kustomization", root, failure, digest);
                if texts.values().any(|(_, text)| Bearing::of_text(text) == Bearing::Anything) {
                    whole.bearing = Bearing::Anything;
                }
                return Outcome { unread: vec![whole], ..outcome };
            }
        };
        let mut sources = KustomizeSources::new(root.clone());
        let patches = self
            .copied
            .iter()
            .filter(|(.., kind)| *kind == FileRole::Patch)
            .filter_map(|(copy, ..)| texts.get(copy.as_str()));
        patches.chain(&self.kustomizations).for_each(|(name, text)| sources.add_patches(name, text));
        for document in source_lines::split(&output) {
            let source = |path: &str| {
                texts.get(path.strip_prefix("../").map_or_else(|| format!("0/{path}"), str::to_owned).as_str()).cloned()
            };
            outcome.add_document(&root.file, document, sources.lines_of(document, source));
        }
        // Our patches also apply to what was left unread, so a change to one of them must change its digest.
        if !self.remote.is_empty() || !outcome.unread.is_empty() {
            let applied = self.digest(|kind| kind == FileRole::Patch || self.has_replacements);
            outcome.unread.extend(self.remote.iter().cloned());
            outcome.unread.iter_mut().for_each(|it| it.digest = Digest::of([it.digest, applied]));
        }
        // With a part unread, a patch may be meant for that part, and its digest covers the patch already.
        if outcome.unread.is_empty() {
            let patches = self.copied.iter().filter(|(.., kind)| *kind == FileRole::Patch);
            outcome.auxiliary.extend(patches.map(|(_, path, _)| path.clone()));
        }
        outcome.rendered_files.extend(texts.into_values().chain(self.kustomizations.iter().cloned()));
        outcome
    }

    fn run(&self, outcome: &mut Outcome) -> Result<String, Failure> {
        if let Some(cause) = &self.fault {
            return Err(Failure::of(cause));
        }
        let scratch = Scratch::new()?;
        for (name, text) in &self.written {
            scratch.write(name, text)?;
        }
        for (name, path, _) in &self.copied {
            std::fs::copy(path, scratch.write(name, "")?)?;
        }
        for (name, release) in &self.charts {
            let rendered = release.run(self.workspace);
            let texts: Vec<&str> = rendered.inputs.iter().map(|input| input.text.as_str()).collect();
            scratch.write(name, texts.join("---\n"))?;
            // Kustomize may rename an object or move it, so its own names do not limit what it grants.
            let widened = |unread: Unread| match unread.bearing {
                Bearing::Grants(limits) => {
                    let limits = GrantLimits { namespace: None, subjects: None, role: None, ..limits };
                    Unread { bearing: Bearing::Grants(limits), ..unread }
                }
                Bearing::WorkloadName(_) => Unread { bearing: Bearing::WorkloadName(None), ..unread },
                _ => unread,
            };
            outcome.unread.extend(rendered.unread.into_iter().map(widened));
        }
        self.workspace.programs.kustomize(&scratch, &scratch.path("0")).map_err(|mut failure| {
            for (copy, path, _) in &self.copied {
                let inner = copy.split_once('/').map_or(copy.as_str(), |(_, inner)| inner);
                let name = self.workspace.name(path);
                failure.message =
                    failure.message.replace(&format!("'{copy}'"), &name).replace(&format!("'{inner}'"), &name);
            }
            failure
        })
    }

    /// A digest of the transformations, and of the copied files whose role `is_counted` accepts.
    fn digest(&self, is_counted: impl Fn(FileRole) -> bool) -> Digest {
        let files = self.copied.iter().filter(|(.., kind)| is_counted(*kind));
        let contents = files.map(|(_, path, _)| match self.workspace.text(path) {
            Ok(text) => Digest::of([text.as_bytes()]),
            Err(_) => digest_of_file(path),
        });
        Digest::of(contents.chain([Digest::of(&self.transformations)]))
    }
}
