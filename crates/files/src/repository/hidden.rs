//! Hidden files and folders. Most belong to tools, so they are not read. But `kubectl apply` takes a manifest whatever
//! its name, so one that may grant access is reported as unread.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelgate_document::{Digest, Input, Object, Origin, Place, Unread};

use super::job::{digest_of_file, unread_file};
use super::manifest::{Manifest, documents};
use super::programs::Failure;
use super::roots::is_root_file;
use super::workspace::Workspace;
use super::{chart, follow, unsupported, walk};
use crate::{FileError, has_input_extension, read_text};

/// The hidden folders in which people keep what they deploy. These are read like any other.
const FOR_DEPLOYING: [&str; 6] = [".helm", ".k8s", ".kubernetes", ".kustomize", ".deploy", ".argocd"];

/// Whether nothing in it can be a manifest of its own: git's data, or the copies behind a mounted ConfigMap's links.
pub(super) fn is_internal(path: &Path) -> bool {
    let name = walk::file_name(path);
    name == ".git" || (name.starts_with("..") && path.with_file_name("..data").is_symlink())
}

/// `relative` starts at the folder that the user named.
pub(super) fn hides(relative: &Path) -> bool {
    relative.ancestors().any(|part| crate::is_hidden(part) && !FOR_DEPLOYING.contains(&walk::file_name(part)))
}

/// A hidden file as unread, if it cannot be passed over. `all` are the hidden files, and `fits_a_chart` says that
/// its keys are those of a chart in the folder.
pub(super) fn unread(workspace: &Workspace<'_>, path: &Path, all: &[PathBuf], fits_a_chart: bool) -> Option<Unread> {
    let is_workflow = path.parent().is_some_and(|it| it.ends_with("workflows"));
    let holds_values = !is_workflow && (fits_a_chart || chart::seems_values(path));
    let own = unread_file(&workspace.name(path), path, failure(path, holds_values)?);
    // A chart's template changes with the chart's values, and a base with its patches.
    let is_root = |it: &&PathBuf| is_root_file(it) && it.parent().is_some_and(|folder| path.starts_with(folder));
    let top = all.iter().filter(is_root).filter_map(|it| it.parent()).min_by_key(|it| it.as_os_str().len());
    let beside = all.iter().filter(|it| top.is_some_and(|top| it.starts_with(top))).map(|it| digest_of_file(it));
    Some(Unread { digest: Digest::of(beside.chain([own.digest])), holds_values, ..own })
}

fn failure(path: &Path, holds_values: bool) -> Option<Failure> {
    let text = match has_input_extension(path).then(|| read_text(path))? {
        Ok(text) => text,
        // kubectl applies the documents that come before a byte that is no text.
        Err(FileError::NotText(_)) => String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned(),
        Err(_) => return Some(Failure { message: "is hidden, and cannot be searched".into(), ..Failure::of("") }),
    };
    let may_grant = |text: &str| {
        text.contains("apiVersion") && ["rbac.authorization.k8s.io/", "aws-auth"].iter().any(|it| text.contains(it))
    };
    // An escape could spell those words in another way.
    let unescaped = || documents(&Arc::from(""), &text).unwrap_or_default().iter().any(|it| may_grant(&it.to_string()));
    let deploys = || {
        let is_deployer = |it: Object<'_>| follow::deploys(it) && it.group() != "kustomize.config.k8s.io";
        let input = Input::of_file("", Arc::new(text.clone()), Place::default(), Origin::Found);
        unsupported::may_deploy(&text) && !Manifest::all_in(&input, "", is_deployer).is_empty()
    };
    let message = match holds_values {
        _ if may_grant(&text) || (text.contains('\\') && unescaped()) => "is hidden, but `kubectl apply` would take it",
        true => "is hidden, but seems to hold the values of a chart",
        false => deploys().then_some("is hidden, but deploys further objects")?,
    };
    Some(Failure { message: message.into(), fix: "move it out of hiding, or leave it out with --exclude" })
}
