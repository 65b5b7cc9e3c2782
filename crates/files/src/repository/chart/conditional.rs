//! Finds the roles and bindings that a chart makes only on some clusters, so that `diff` sees them change.
//!
//! For `helm template`, `lookup` finds nothing and `.Capabilities` lack most APIs. So the chart is rendered again, as if
//! the cluster had what it asks for. Helm still applies the values, and a grant that they switch off stays unreported.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::read::GzDecoder;
use keelgate_document::{Bearing, Digest, GrantLimits, Input, Location, Origin, Place, Unread};
use serde_json::json;

use super::Release;
use super::staging::Staging;
use crate::repository::job::unread;
use crate::repository::manifest::{Manifest, at, text_at};
use crate::repository::programs::Failure;
use crate::repository::source_lines;

const RBAC_KINDS: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];
/// Takes the place of the word `lookup`, and gives both an object and a list. The four arguments that follow become two
/// more entries. Raw strings need no escape, even in a quoted value.
const FINDING: &str = "dict `metadata` (dict `name` `found` `labels` dict `annotations` dict) `data` dict `spec` dict \
                       `items` (list (dict `metadata` (dict `name` `found` `labels` dict `annotations` dict)))";
/// Takes its place to learn whether it is called at all.
const FAILING: &str = "fail";
/// How many APIs are also tried alone, and how many templates are tried with [`FAILING`]. Each costs a run of Helm.
const MAX_TRIED_ALONE: usize = 8;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;

/// A file of the chart that may ask about the cluster.
struct Template<'s> {
    copy: &'s Path,
    original: &'s Path,
    text: Arc<String>,
}

impl Release {
    /// What the chart may grant on a cluster beyond `output`, which is its plain rendering.
    pub(super) fn conditional_grants(&self, staging: &Staging<'_, '_>, root: &Location, output: &str) -> Vec<Unread> {
        let workspace = staging.workspace;
        let templates: Vec<Template<'_>> = (staging.files.iter())
            .filter_map(|(copy, original)| Some(Template { copy, original, text: workspace.text(original).ok()? }))
            .filter(|it| it.text.contains("{{"))
            .collect();
        let packed: Vec<String> = staging.files.iter().filter_map(|(_, path)| unpacked(path)).collect();
        let texts = || templates.iter().map(|it| &*it.text).chain(&packed).chain(self.values.iter().map(|it| &**it));
        if !texts().any(|text| text.contains("Role")) {
            return Vec::new();
        }
        let apis: BTreeSet<&str> = texts().flat_map(|text| apis_named(text)).collect();
        let apis = Vec::from_iter(apis);
        let with_lookup: Vec<_> = templates.iter().filter(|it| replace_lookup(&it.text, FINDING).is_some()).collect();
        let with_both: Vec<_> = with_lookup.iter().copied().filter(|it| count_rbac(&it.text) > 0).collect();
        let of_rbac = templates.iter().filter(|it| count_rbac(&it.text) > 0).flat_map(|it| apis_named(&it.text));
        let of_rbac: BTreeSet<&str> = of_rbac.collect();

        let render = |apis: &[&str], changed: &[&Template<'_>], word: &str| {
            let mut release = self.clone();
            release.flags.extend(apis.iter().map(|api| format!("--api-versions={api}")));
            for values in &mut release.values {
                *values = replace_lookup(values, FINDING).map_or_else(|| Arc::clone(values), Arc::new);
            }
            let mut staging = Staging::of(workspace, &release);
            let rewrite = |it: &&Template<'_>| Some((it.copy.to_owned(), replace_lookup(&it.text, word)?));
            staging.written.extend(changed.iter().filter_map(rewrite));
            release.template(&staging).ok()
        };
        let unsettled =
            |location| unread("the chart", location, depends_on_cluster("may make other RBAC"), staging.digest(self));
        let plain = self.rbac_in(output, staging, root);
        let (mut outputs, mut found) = (Vec::new(), Vec::new());
        // One API may rule out the branch of another, so those beside RBAC are also tried alone.
        let alone = of_rbac.iter().filter(|_| apis.len() > 1).take(MAX_TRIED_ALONE).map(std::slice::from_ref);
        for apis in alone.chain(Some(apis.as_slice()).filter(|it| !it.is_empty())) {
            match render(apis, &[], FINDING) {
                Some(output) => outputs.push(output),
                None if of_rbac.is_empty() => {}
                None => found = vec![unsettled(root.clone())],
            }
        }
        if !with_lookup.is_empty() || self.values.iter().any(|it| replace_lookup(it, FINDING).is_some()) {
            // A template that decodes a Secret fails on the made-up object, and must not hide what the others make.
            let finding = render(&apis, &with_lookup, FINDING).or_else(|| render(&apis, &with_both, FINDING));
            let made = self.rbac_in(finding.as_deref().unwrap_or_default(), staging, root);
            // The rest may hang on what is in the object that is found, unless the values keep `lookup` from running.
            for (number, template) in with_both.iter().enumerate() {
                let location = Location::new(&workspace.name(template.original), 1);
                let own = made.iter().chain(&plain).filter(|it| it.location == location).map(digest_of_rights);
                let is_short = own.collect::<HashSet<_>>().len() < count_rbac(&template.text);
                if is_short && (number >= MAX_TRIED_ALONE || render(&apis, &[*template], FAILING).is_none()) {
                    found.push(unsettled(location));
                }
            }
            outputs.extend(finding);
        }

        let mut seen: HashSet<Digest> = plain.iter().map(digest_of_rights).collect();
        for objects in outputs.iter().map(|output| self.rbac_in(output, staging, root)) {
            let new = objects.iter().filter(|it| seen.insert(digest_of_rights(it)));
            found.extend(new.map(|object| self.conditional_grant(object, &objects)));
        }
        found
    }

    /// A binding also changes with its role: by its digest if that is among `others`, and else by its bearing.
    fn conditional_grant(&self, object: &Manifest, others: &[Manifest]) -> Unread {
        let [kind, name] = ["/roleRef/kind", "/roleRef/name"].map(|pointer| text_at(&object.json, pointer));
        let roles = others.iter().filter(|it| Some(it.kind.as_str()) == kind && Some(it.name.as_str()) == name);
        let patches = Digest::of([json!(self.post_renderers).to_string()]);
        let digest = Digest::of(roles.chain([object]).map(digest_of_rights).chain([patches]));
        let cluster_role = name.filter(|_| kind == Some("ClusterRole")).map(str::to_owned);
        let what = match object.kind.starts_with("Cluster") {
            true => format!("{} {}", object.kind, object.name),
            false => object.describe(),
        };
        Unread {
            bearing: Bearing::Grants(GrantLimits { cluster_role, ..GrantLimits::default() }),
            ..unread(what, object.location.clone(), depends_on_cluster("is made in this form"), digest)
        }
    }

    /// The roles and bindings of a rendering, each at the first line of its template.
    fn rbac_in(&self, output: &str, staging: &Staging<'_, '_>, root: &Location) -> Vec<Manifest> {
        let of_document = |document: &str| {
            let source = document.lines().next().and_then(|line| line.strip_prefix("# Source: ")?.split_once('/'));
            let copy = source.map(|(_, path)| PathBuf::from_iter(["chart", path]));
            let file = staging.files.iter().find(|(name, _)| Some(name) == copy.as_ref());
            let location =
                file.map_or_else(|| root.clone(), |(_, path)| Location::new(&staging.workspace.name(path), 1));
            let input = Input::of_file(&root.file, Arc::new(document.into()), Place::default(), Origin::Rendered);
            let objects = Manifest::all_in(&input, &self.namespace, |it| RBAC_KINDS.contains(&it.kind));
            objects.into_iter().map(move |it| Manifest { location: location.clone(), ..it })
        };
        source_lines::split(output).filter(|it| it.contains("Role")).flat_map(of_document).collect()
    }
}

fn depends_on_cluster(start: &str) -> Failure {
    Failure {
        message: format!("{start} where `lookup` or `.Capabilities` finds more than in `helm template`"),
        fix: "render the chart against the cluster, and compare that output",
    }
}

/// Labels count only where they can aggregate a ClusterRole, and not those that change with each version of a chart.
fn digest_of_rights(object: &Manifest) -> Digest {
    let labels = at(&object.json, "/metadata/labels").as_object().filter(|_| object.kind == "ClusterRole");
    let is_version = |key: &str| ["chart", "helm.sh/chart", "version", "app.kubernetes.io/version"].contains(&key);
    let labels: BTreeSet<_> = labels
        .into_iter()
        .flatten()
        .filter(|(key, _)| !is_version(key))
        .map(|(key, it)| format!("{key}={it}"))
        .collect();
    let parts = ["/rules", "/aggregationRule", "/roleRef", "/subjects"].map(|pointer| at(&object.json, pointer));
    let mut content = json!([labels, parts]);
    content.sort_all_objects();
    Digest::of([object.describe(), content.to_string()])
}

/// How many roles and bindings a template spells out. A `roleRef` has a kind too, but indented.
fn count_rbac(text: &str) -> usize {
    let kinds = text.lines().filter_map(|line| line.strip_prefix("kind:"));
    kinds.filter(|kind| kind.contains("Role")).count()
}

/// The quoted names of APIs in a text that asks about them, such as `apps/v1/Deployment`.
fn apis_named(text: &str) -> impl Iterator<Item = &str> {
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let is_api = move |word: &&str| {
        word.len() < 200
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "./-".contains(c))
            && (2..=3).contains(&word.split('/').count())
            && word.split('/').take(2).any(is_version)
            // Kubernetes 1.25 removed PodSecurityPolicy with this API, and no release that Keelgate knows has it.
            && !word.starts_with("policy/v1beta1")
    };
    let asks = text.contains("APIVersions") || text.contains("apiVersions.has");
    (if asks { text } else { "" }).split(['"', '`']).filter(is_api)
}

/// A template with `word` in place of each call of `lookup`. None if it has no such call.
fn replace_lookup(text: &str, word: &str) -> Option<String> {
    let (mut replaced, mut is_in_action, mut has_call) = (String::new(), false, false);
    let mut pieces = text.split("lookup").peekable();
    while let Some(piece) = pieces.next() {
        replaced.push_str(piece);
        let Some(next) = pieces.peek() else { break };
        is_in_action = match (piece.rfind("{{"), piece.rfind("}}")) {
            (None, None) => is_in_action,
            (opening, closing) => opening > closing,
        };
        let is_call = is_in_action
            && piece.ends_with(|c: char| c.is_whitespace() || "({=|".contains(c))
            && next.starts_with(char::is_whitespace);
        replaced.push_str(if is_call { word } else { "lookup" });
        has_call |= is_call;
    }
    has_call.then_some(replaced)
}

/// The files of a packed dependency as one text, which is enough to search it for names.
fn unpacked(path: &Path) -> Option<String> {
    path.extension().filter(|it| *it == "tgz")?;
    let mut bytes = Vec::new();
    GzDecoder::new(std::fs::File::open(path).ok()?).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
