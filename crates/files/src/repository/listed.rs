//! Reads the Policies and the chain that a Config lists as its server does: wherever they lie, and in its order.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Bearing, Input, Origin, Place, Tree, Turn, Unread};
use serde_json::Value;

use super::job::{Outcome, unread};
use super::manifest::{Manifest, at, items_at};
use super::programs::Failure;
use super::server_files::{folder_of, objects};
use super::walk;
use super::workspace::Workspace;

fn is_plain_file(input: &Input) -> bool {
    matches!(input.origin, Origin::Found | Origin::Unlisted) && input.lines.is_none()
}

/// Puts the files that each Config of a folder lists right after that Config.
///
/// One from outside the folder gets a place below the Config's. With several Configs every Policy does, so that it
/// counts only for the servers that list it.
pub(super) fn arrange(workspace: &Workspace<'_>, tree: &mut Tree) {
    let configs =
        objects(tree, "Config", "authorization").filter(|(it, config)| is_plain_file(it) && config.group == "keelgate");
    let configs: Vec<(Input, Manifest)> = configs.map(|(input, config)| (input.clone(), config)).collect();
    if configs.is_empty() {
        return;
    }
    let real = |input: &Input| walk::real(Path::new(&*input.name));
    let known: HashMap<PathBuf, &Input> =
        tree.inputs.iter().filter(|it| is_plain_file(it)).map(|it| (real(it), it)).collect();
    let (mut followers, mut moved) = (HashMap::<Arc<Place>, Vec<Input>>::new(), Vec::new());
    for (own, config) in &configs {
        for path in files_of(workspace, own, config, &mut tree.unread) {
            let is_inside = workspace.folder.as_ref().is_some_and(|it| path.starts_with(it));
            let through = Turn::Through(Place::describe("", &workspace.steps(&path)));
            let below =
                Arc::new(Place { steps: own.place.steps.iter().cloned().chain([through]).collect(), ..*own.place });
            let found = match known.get(&walk::real(&path)) {
                // Only the rules of a Policy have an effect.
                Some(input) if input.place == own.place || !input.text.contains("effect") => continue,
                Some(input) => {
                    moved.push(Arc::clone(&input.place));
                    vec![Input {
                        place: if configs.len() == 1 { Arc::clone(&input.place) } else { below },
                        ..(*input).clone()
                    }]
                }
                // It is excluded, or a Kustomization uses it.
                None if is_inside => continue,
                None => {
                    let outcome = Outcome::of_file(workspace, &path, Origin::Found);
                    tree.unread.extend(outcome.unread);
                    outcome.inputs.into_iter().map(|it| Input { place: Arc::clone(&below), ..it }).collect()
                }
            };
            followers.entry(Arc::clone(&own.place)).or_default().extend(found);
        }
    }
    moved.retain(|place| configs.iter().all(|(own, _)| own.place != *place));
    let (moved, mut placed) = (HashSet::<Arc<Place>>::from_iter(moved), HashSet::new());
    for input in
        std::mem::take(&mut tree.inputs).into_iter().filter(|it| !is_plain_file(it) || !moved.contains(&it.place))
    {
        let listed = is_plain_file(&input).then(|| followers.remove(&input.place)).flatten().unwrap_or_default();
        tree.inputs.push(input);
        let is_config = |it: &Input| configs.iter().any(|(own, _)| own.name == it.name);
        tree.inputs.extend(listed.into_iter().filter(|it| !is_config(it) && placed.insert(Arc::clone(&it.place))));
    }
}

/// The files that one Config lists. An absolute path is one on the server, and is left out.
fn files_of(workspace: &Workspace<'_>, own: &Input, config: &Manifest, gaps: &mut Vec<Unread>) -> Vec<PathBuf> {
    let (section, home, mut files) = (at(&config.json, "/authorization"), folder_of(own), Vec::new());
    let listed = items_at(section, "/policyFiles").chain([at(section, "/configFile")]).filter_map(Value::as_str);
    for written in listed.filter(|it| !Path::new(it).has_root() && home.join(it).exists()) {
        match workspace.resolve(&home, written) {
            Ok(path) if path.is_dir() => {
                let all = walk::list(workspace, &path, |it, _| crate::is_hidden(it)).files;
                files.extend(all.into_iter().filter(|it| crate::is_input(it)));
            }
            Ok(path) => files.push(path),
            Err(why) => {
                let failure = Failure { message: format!("loads {written}, which {why}"), fix: "give that with -f" };
                let gap = unread("the Config", config.location.clone(), failure, config.digest());
                gaps.push(Unread { bearing: Bearing::Anything, place: Arc::clone(&own.place), ..gap });
            }
        }
    }
    files
}
