//! Finds the objects that a chart makes only on some clusters, and reports those that bear on access as unread.
//!
//! For `helm template`, `lookup` finds nothing and `.Capabilities` are Helm's own. So the chart is rendered again, as if
//! the cluster had what it asks for. Helm still applies the values, and a grant that they switch off stays unreported.

mod lookups;
mod report;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Input, Location, Origin, Place, Unread};
use walkdir::WalkDir;

use super::objects::{Rendered, count_rbac, guard_of, may_run_pods};
use super::prepared::{CHART, Prepared, values_files, version_flag};
use super::questions::{self, Helpers, asks_for_upgrade};
use crate::read_text;
use crate::repository::job::unread;
use crate::repository::programs::Failure;
use crate::repository::source_lines;

const UPGRADE: &str = "--is-upgrade";
/// How many APIs are also tried alone, and how many templates are tested for a call of `lookup`.
/// Each costs a run of Helm.
const MAX_TRIED_ALONE: usize = 8;

/// A file of the chart, or of its values, that may ask about the cluster.
struct Template {
    /// Its name within the scratch folder.
    copy: PathBuf,
    text: String,
}

impl Template {
    fn is_manifest(&self) -> bool {
        self.copy.extension().is_none_or(|it| it != "tpl") && self.text.contains("kind:")
    }
}

/// Renders one release under different assumptions about the cluster.
struct Trials<'t> {
    prepared: &'t Prepared<'t>,
    root: &'t Location,
    templates: &'t [Template],
    /// The templates that spell out RBAC, each with its own text and those of the named templates that it includes.
    with_rbac: &'t [(&'t Template, Vec<&'t str>)],
    /// The same for those that run pods, with only the texts that decide whether they are made.
    with_pods: &'t [(&'t Template, Vec<&'t str>)],
    /// The files that copies were made of, by the names of the copies.
    originals: HashMap<&'t Path, &'t Path>,
    /// What the plain rendering holds.
    plain: Vec<Rendered>,
    /// The digests of those objects, and of the ones that are in `found`.
    seen: HashSet<Digest>,
    found: Vec<Unread>,
}

/// What the chart may grant on a cluster beyond `output`, which is its plain rendering.
pub(super) fn grants(mut prepared: Prepared<'_>, root: &Location, output: &str) -> Vec<Unread> {
    if let Err(error) = prepared.unpack() {
        let failure = Failure { message: format!("has an archive that cannot be searched: {error}"), ..error.into() };
        return vec![unread("the chart", root.clone(), failure, prepared.staging.digest(prepared.release))];
    }
    let templates = templates_of(&prepared);
    if !templates.iter().any(|it| questions::may_ask(&it.text)) {
        return Vec::new();
    }
    let originals = prepared.staging.files.iter().map(|(copy, path)| (copy.as_path(), path.as_path())).collect();
    let helpers = Helpers::of(templates.iter().map(|it| it.text.as_str()));
    let with_rbac = templates.iter().filter(|it| count_rbac(&it.text) > 0).map(|it| (it, helpers.expand(&it.text)));
    let with_rbac = &with_rbac.collect::<Vec<_>>();
    let with_pods = templates.iter().filter(|it| it.is_manifest() && may_run_pods(&it.text));
    let with_pods = &with_pods.map(|it| (it, helpers.expand(guard_of(&it.text)))).collect::<Vec<_>>();
    let (plain, seen, found) = Default::default();
    let mut trials = Trials {
        prepared: &prepared,
        root,
        templates: &templates,
        with_rbac,
        with_pods,
        originals,
        plain,
        seen,
        found,
    };
    trials.plain = trials.objects_in(output);
    trials.seen = trials.plain.iter().flat_map(|it| it.digests.iter().copied().chain(it.digest_with_name())).collect();
    let api_flags = trials.try_apis();
    trials.try_versions(&api_flags);
    trials.try_upgrade(&api_flags);
    trials.try_lookups(&api_flags);
    if with_rbac.iter().flat_map(|(_, texts)| texts).any(|it| asks_for_upgrade(it)) {
        let flags = [&[UPGRADE.to_owned()], &*api_flags].concat();
        trials.try_versions(&flags);
        trials.try_lookups(&flags);
    }
    trials.found
}

fn templates_of(prepared: &Prepared<'_>) -> Vec<Template> {
    let (scratch, top) = (&prepared.scratch, prepared.scratch.path(""));
    let of_chart = WalkDir::new(scratch.path(CHART)).sort_by_file_name().into_iter().flatten();
    let of_chart = of_chart.filter_map(|entry| Some(entry.path().strip_prefix(&top).ok()?.to_owned()));
    let is_read =
        |copy: &PathBuf| copy.extension().is_none_or(|it| it != "md") || copy.iter().any(|it| it == "templates");
    let read = |copy: PathBuf| Some(Template { text: read_text(&scratch.path(&copy)).ok()?, copy });
    let all = of_chart.chain(values_files(prepared.release)).filter(is_read).filter_map(read);
    all.filter(|it| it.text.contains("{{") || count_rbac(&it.text) > 0).collect()
}

impl<'t> Trials<'t> {
    fn texts(&self) -> Vec<&'t str> {
        self.templates.iter().map(|it| it.text.as_str()).collect()
    }

    /// Returns the flags that give the cluster every API that the chart names.
    fn try_apis(&mut self) -> Vec<String> {
        let flag = |api: String| format!("--api-versions={api}");
        let all: BTreeSet<String> = self.texts().into_iter().flat_map(questions::apis_named).map(flag).collect();
        let texts = self.with_rbac.iter().flat_map(|(_, texts)| texts);
        let of_rbac: BTreeSet<String> = texts.flat_map(|it| questions::apis_named(it)).map(flag).collect();
        let all = Vec::from_iter(all);
        let [computed, removed] = [questions::with_computed_apis, questions::without_old_apis]
            .map(|rewrite| self.templates.iter().filter_map(|it| Some((it, rewrite(&it.text)?))).collect::<Vec<_>>());
        // One API may rule out the branch of another, so those beside RBAC are also tried alone.
        let alone = of_rbac.iter().filter(|_| all.len() > 1).take(MAX_TRIED_ALONE).map(std::slice::from_ref);
        let named = alone.chain((!all.is_empty()).then_some(&*all)).map(|flags| (flags, &[][..]));
        let mut has_failed = false;
        let rewritten = [(&*all, &*computed), (&[][..], &*removed)].into_iter().filter(|(_, texts)| !texts.is_empty());
        for (flags, rewritten) in named.chain(rewritten) {
            match self.render(flags, rewritten) {
                Some(objects) => self.add(&objects, true),
                None => has_failed = true,
            }
        }
        if has_failed && (!of_rbac.is_empty() || computed.iter().any(|(it, _)| count_rbac(&it.text) > 0)) {
            self.add_unsettled(self.root.clone());
        }
        all
    }

    fn try_versions(&mut self, api_flags: &[String]) {
        if self.prepared.release.flags.iter().any(|it| it.starts_with("--kube-version")) {
            return;
        }
        let minors @ [_, newest] = self.prepared.staging.workspace.options.kubernetes_minors;
        for minor in questions::minors_to_try(&self.texts(), minors) {
            let flag = [version_flag(minor)];
            // A chart that refuses a version is not installed there, and grants nothing.
            let objects = self.render(&[&flag, api_flags].concat(), &[]).or_else(|| self.render(&flag, &[]));
            objects.into_iter().for_each(|it| self.add(&it, true));
        }
        for suffix in questions::suffixes_to_try(&self.texts()) {
            let version = format!("v1.{newest}.0{suffix}");
            let rewritten =
                self.templates.iter().filter_map(|it| Some((it, questions::with_version(&it.text, &version)?)));
            let objects = self.render(api_flags, &rewritten.collect::<Vec<_>>());
            objects.into_iter().for_each(|it| self.add(&it, true));
        }
    }

    fn try_upgrade(&mut self, api_flags: &[String]) {
        if !self.texts().into_iter().any(asks_for_upgrade) {
            return;
        }
        let rewritten = self.templates.iter().filter_map(|it| Some((it, questions::with_later_revision(&it.text)?)));
        if let Some(objects) = self.render(&[&[UPGRADE.to_owned()], api_flags].concat(), &rewritten.collect::<Vec<_>>())
        {
            return self.add(&objects, true);
        }
        // Many charts refuse an upgrade that finds no password. So the parts that may do that are not told of it.
        let may_refuse = |part: &str| !may_run_pods(part) && ["fail", "required"].iter().any(|it| part.contains(it));
        let told = self.templates.iter().filter_map(|it| Some((it, questions::as_upgrade(&it.text, may_refuse)?)));
        let objects = self.render(api_flags, &told.collect::<Vec<_>>());
        let of_pods = self.with_pods.iter().filter(|_| objects.is_none());
        for (template, texts) in self.with_rbac.iter().chain(of_pods) {
            if texts.iter().any(|it| asks_for_upgrade(it)) {
                self.add_unsettled(self.location_of(&template.copy));
            }
        }
        objects.into_iter().for_each(|it| self.add(&it, true));
    }

    /// The objects that the chart makes with these flags and texts. None if Helm fails.
    fn render(&self, flags: &[String], rewritten: &[(&Template, String)]) -> Option<Vec<Rendered>> {
        let scratch = &self.prepared.scratch;
        let written = rewritten.iter().try_for_each(|(it, text)| scratch.write(&it.copy, text).map(drop));
        let output = written.ok().and_then(|()| self.prepared.template(flags).ok());
        rewritten.iter().try_for_each(|(it, _)| scratch.write(&it.copy, &it.text).map(drop)).ok()?;
        Some(self.objects_in(&output?))
    }

    /// Each object is placed at the first line of its template.
    fn objects_in(&self, output: &str) -> Vec<Rendered> {
        let of_document = |document: &str| {
            let source = document.lines().next().and_then(|line| line.strip_prefix("# Source: ")?.split_once('/'));
            let copy = Path::new(CHART).join(source.map(|(_, path)| path).unwrap_or_default());
            let location = self.location_of(&copy);
            let input = Input::of_file(&self.root.file, Arc::new(document.into()), Place::default(), Origin::Rendered);
            let Prepared { release, staging, .. } = self.prepared;
            let mut objects = Rendered::all_in(&input, &copy, &release.namespace, staging.workspace.options.bearing_of);
            objects.iter_mut().for_each(|it| it.object.location.clone_from(&location));
            objects
        };
        source_lines::split(output).flat_map(of_document).collect()
    }

    fn location_of(&self, copy: &Path) -> Location {
        let name = self.originals.get(copy).map(|path| self.prepared.staging.workspace.name(path));
        name.map_or_else(|| self.root.clone(), |name| Location::new(&name, 1))
    }
}
