//! Replies of AWS that are saved as one array, as `jq -s` or a script around a paginator writes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelgate_document::{Node, Object, Problem, Reader, for_each_object};

use super::command::Command;

/// The keys by which EKS's replies are told.
const OF_EKS: [&[&str]; 6] = [
    &["accessEntry"],
    &["accessEntries"],
    &["associatedAccessPolicies"],
    &["association"],
    &["associations"],
    &["cluster", "arn"],
];
/// Stands for the `apiVersion` of a page whose list ends within the same array.
const CONTINUED: &str = "continued";

/// Like [`for_each_object`], but each item of an array of AWS's replies is a document of its own.
pub(crate) fn for_each_page(file: &Arc<str>, text: &str, mut visit: impl FnMut(Object<'_>)) -> Result<(), Problem> {
    for_each_object(file, text, |object| {
        if !object.node.has_item(is_reply) {
            return visit(object);
        }
        let pages = object.node.items();
        let last_of_iam = pages.iter().rposition(|page| is_of_iam(page) && !is_truncated(page));
        for (position, node) in pages.iter().enumerate() {
            let api_version = if last_of_iam.is_some_and(|last| position < last) { CONTINUED } else { "" };
            visit(Object { api_version, kind: "", node });
        }
    })
}

/// Runs `read` on one page of IAM's details. If the last page follows in the same array, the warning that this is only
/// one page is dropped.
pub(in crate::estate::cloud) fn with_reader(
    page: Object<'_>,
    reader: &Reader,
    remarks: &mut BTreeSet<String>,
    read: impl FnOnce(&Reader, &mut BTreeSet<String>) -> bool,
) -> bool {
    if page.api_version != CONTINUED {
        return read(reader, remarks);
    }
    let (own, mut own_remarks) = (reader.afresh(), BTreeSet::new());
    let is_taken = read(&own, &mut own_remarks);
    let ((errors, warnings), is_news) = (own.finish(), |said: &str| !said.contains("one page of"));
    errors.into_iter().for_each(|error| reader.refuse(error));
    warnings.into_iter().filter(|it| is_news(&it.message)).for_each(|warning| reader.warn(warning));
    remarks.extend(own_remarks.into_iter().filter(|it| is_news(it)));
    is_taken
}

/// Whether a document is a reply of AWS that is read.
pub(crate) fn is_reply(node: &Node<'_>) -> bool {
    is_of_iam(node) || OF_EKS.iter().any(|keys| node.at(keys).is_some()) || Command::of(node).is_some()
}

fn is_of_iam(node: &Node<'_>) -> bool {
    let has_versions = |list: &Node<'_>| list.has_item(|it| it.get("PolicyVersionList").is_some());
    let fits = |key: &str, list: &Node<'_>| key.ends_with("DetailList") || (key == "Policies" && has_versions(list));
    node.find_field(|key, list| fits(key, list).then_some(())).is_some()
}

fn is_truncated(page: &Node<'_>) -> bool {
    page.get("IsTruncated").and_then(Node::as_bool) == Some(true)
        || page.get("NextToken").is_some_and(|it| !it.is_null())
}
