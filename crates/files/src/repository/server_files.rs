//! The files that a Config or the chain names.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Bearing, Digest, Input, Origin, Place, Tree, TrustedFile, Unread};

use super::job::unread;
use super::manifest::{Manifest, documents, items_at, text_at};
use super::programs::Failure;
use super::workspace::Workspace;
use super::{packed, walk};

/// Each object of this kind, with its input. `word` is a text that such an object must have.
pub(super) fn objects<'t>(tree: &'t Tree, kind: &'t str, word: &'t str) -> impl Iterator<Item = (&'t Input, Manifest)> {
    let of_input = move |input| {
        let is_it = |it: keelgate_document::Object<'_>| it.kind == kind && it.api_version.contains('/');
        Manifest::all_in(input, "", is_it).into_iter().map(move |it| (input, it))
    };
    tree.inputs.iter().filter(move |input| input.text.contains(word)).flat_map(of_input)
}

pub(super) fn folder_of(input: &Input) -> PathBuf {
    walk::real(Path::new(&*input.name)).parent().map(Path::to_owned).unwrap_or_default()
}

/// The authorities and the webhooks' kubeconfigs, whose content says who is let in and who is asked.
pub(super) fn trusted(workspace: &Workspace<'_>, tree: &Tree) -> Vec<TrustedFile> {
    let authorities = objects(tree, "Config", "clientCAFile")
        .filter_map(|(input, config)| Some((input, text_at(&config.json, "/authentication/clientCAFile")?.to_owned())));
    let kubeconfigs = objects(tree, "AuthorizationConfiguration", "kubeConfigFile").flat_map(|(input, chain)| {
        let paths = items_at(&chain.json, "/authorizers")
            .filter_map(|it| text_at(it, "/webhook/connectionInfo/kubeConfigFile"));
        paths.map(|path| (input, path.to_owned())).collect::<Vec<_>>()
    });
    let read = |(input, written): (&Input, String)| {
        // An absolute path is one on the server, and the repository's copy lies beside the file that names it.
        let name = if Path::new(&written).has_root() { walk::file_name(Path::new(&written)) } else { &written };
        let path = workspace.resolve(&folder_of(input), name).ok().filter(|_| input.lines.is_none())?;
        let digest = Digest::of(workspace.text(&path).ok()?.lines().map(str::trim_end).filter(|it| !it.is_empty()));
        let key = format!("{name} of {}", Place::describe("", &input.place.steps));
        Some(TrustedFile { key, name: workspace.name(&path), digest })
    };
    authorities.chain(kubeconfigs).filter_map(read).collect()
}

/// What the Configs of a tree load.
struct Loaded {
    /// The folder of each Config.
    homes: Vec<PathBuf>,
    /// The files and folders in their `policyFiles`.
    listed: Vec<PathBuf>,
}

impl Loaded {
    /// None if some Config's paths are not those of the repository, since it may then load any Policy.
    fn of(tree: &Tree) -> Option<Self> {
        let (mut homes, mut listed) = (Vec::new(), Vec::new());
        for (input, config) in objects(tree, "Config", "policyFiles") {
            let home = Some(folder_of(input)).filter(|_| input.lines.is_none())?;
            for written in items_at(&config.json, "/authorization/policyFiles") {
                let relative = Some(Path::new(written.as_str()?)).filter(|it| !it.has_root())?;
                listed.push(home.join(relative).canonicalize().ok()?);
            }
            homes.push(home);
        }
        (!homes.is_empty()).then_some(Self { homes, listed })
    }

    fn loads(&self, input: &Input) -> bool {
        // The file may be a link, so each folder on the way to it is tried, up to the first hidden one.
        for path in Path::new(&*input.name).ancestors().chain([Path::new(".")]) {
            if self.listed.contains(&walk::real(path)) {
                return true;
            }
            if crate::is_hidden(path) {
                break;
            }
        }
        false
    }
}

/// Makes the [`unloaded_policies`] unread. Their files are then not read, or a Deny that nobody enforces would hide a gain.
pub(super) fn set_aside_unloaded(tree: &mut Tree, earlier: Option<&Tree>) {
    let unloaded = unloaded_policies(tree, earlier);
    let mut counts = HashMap::<&Place, usize>::new();
    unloaded.iter().for_each(|it| *counts.entry(&it.place).or_default() += 1);
    let holds_no_more =
        |input: &Input, count: &usize| documents(&input.name, &input.text).is_ok_and(|it| it.len() == *count);
    tree.inputs
        .retain(|it| it.lines.is_some() || !counts.get(&*it.place).is_some_and(|count| holds_no_more(it, count)));
    tree.unread.extend(unloaded);
}

/// The Policies that no Config loads, though they lie in a Config's folder or were loaded before the change. Also those
/// that are in no ConfigMap, though every Config is or they were before. Another server may still enforce them, so it
/// is open whether they count.
fn unloaded_policies(tree: &Tree, earlier: Option<&Tree>) -> Vec<Unread> {
    let loaded_in = |tree: &Tree, loaded: &Loaded| -> HashSet<String> {
        objects(tree, "Policy", "keelgate/v").filter(|(input, _)| loaded.loads(input)).map(|(_, it)| it.name).collect()
    };
    let loaded = Loaded::of(tree);
    let were_loaded = earlier.and_then(|it| Some(loaded_in(it, &Loaded::of(it)?))).unwrap_or_default();
    let are_loaded = loaded.as_ref().map(|it| loaded_in(tree, it)).unwrap_or_default();
    let packed = packed::Contents::of(tree);
    let were_packed = earlier.map(packed::Contents::of).unwrap_or_default();
    if loaded.is_none() && packed.configs.is_empty() && were_packed.policies.is_empty() {
        return Vec::new();
    }
    let mut configs = objects(tree, "Config", "keelgate/v").filter(|(_, it)| it.group == "keelgate");
    let are_all_packed = !packed.configs.is_empty() && configs.all(|(_, it)| packed.configs.contains(&it.json));
    let is_left_out = |(input, policy): &(&Input, Manifest)| {
        let should_be_loaded = loaded.as_ref().is_some_and(|loaded| {
            were_loaded.contains(&policy.name) || loaded.homes.iter().any(|home| folder_of(input).starts_with(home))
        });
        let should_be_packed = are_all_packed || were_packed.policies.contains(&policy.json);
        (input.origin != Origin::Named && policy.group == "keelgate")
            && ((should_be_loaded && !are_loaded.contains(&policy.name))
                || (should_be_packed && !packed.policies.contains(&policy.json)))
    };
    let as_unread = |(input, policy): (&Input, Manifest)| {
        let failure = Failure {
            message: "is loaded by no Config here, so it may not be enforced".into(),
            fix: "list it in policyFiles, and in the server's ConfigMap if there is one, or leave it out with --exclude",
        };
        let own = unread(format!("Policy {}", policy.name), policy.location.clone(), failure, policy.digest());
        Unread { bearing: Bearing::Anything, place: Arc::clone(&input.place), ..own }
    };
    objects(tree, "Policy", "keelgate/v").filter(is_left_out).map(as_unread).collect()
}
