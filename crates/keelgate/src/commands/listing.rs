//! All that one caller may do, as `can-i --list` and `report` give it.

use keelgate_access::Identity;
use keelgate_access::chain::Conclusion;
use keelgate_analysis::Estate;
use keelgate_analysis::estate::Way;
use keelgate_analysis::estate::gather::Estates;
use keelgate_analysis::query::list::{Asker, Right, rights};
use keelgate_analysis::space::{EXHAUSTED, Side, Space};
use keelgate_sets::Answer;

use super::as_arn::Mapped;

/// Whom a question is about, in one alternative.
pub(super) struct Caller<'e> {
    pub(super) identity: Identity,
    pub(super) way: Way,
    pub(super) mapped: Option<Mapped<'e>>,
}

/// A caller's rights.
#[derive(Default)]
pub(super) struct Listing<'e> {
    pub(super) rights: Vec<Right<'e>>,
    /// Why there may be more.
    pub(super) open: Option<String>,
    /// How an IAM caller is mapped.
    pub(super) notes: Vec<String>,
}

/// The rights or, for a caller who cannot log in or of whom nothing can be said, the answer to any question.
pub(super) type Listed<'e> = Result<Listing<'e>, Conclusion<'static>>;

impl<'e> Listing<'e> {
    /// Lists the caller's rights in one alternative.
    pub(super) fn of(
        (estate, space, side): (&Estate, &Space<'_>, &'e Side<'e>),
        Caller { identity, way, mapped }: &Caller<'e>,
        namespace: Option<&str>,
    ) -> Listed<'e> {
        let login = mapped.as_ref().map(|mapped| &mapped.login);
        let rights = rights(side, Asker { identity, login, is_gated: *way == Way::Gateway }, namespace);
        if space.is_exhausted() {
            return Err(Conclusion::settled(Answer::Unknown, EXHAUSTED.to_owned()));
        }
        let open = mapped
            .as_ref()
            .and_then(|mapped| mapped.may_have_more(&estate.model))
            .or_else(|| estate.unread_rights(identity, namespace));
        Ok(Self { rights, open, notes: mapped.iter().flat_map(|mapped| mapped.notes.clone()).collect() })
    }

    /// Joins the listings of all alternatives, which `all` holds in their order.
    pub(super) fn join(estates: &Estates, all: Vec<Listed<'e>>) -> Listed<'e> {
        let is_nobody = all.iter().all(|it| it.as_ref().is_err_and(|conclusion| conclusion.answer == Answer::No));
        let (mut lists, mut open, mut notes) = (Vec::new(), estates.untried.clone(), None);
        for listed in all {
            let listing = match listed {
                Err(conclusion) if is_nobody || conclusion.answer == Answer::Unknown => return Err(conclusion),
                listed => listed.unwrap_or_default(),
            };
            lists.push(listing.rights);
            (open, notes) = (open.or(listing.open), notes.or(Some(listing.notes)));
        }
        Ok(Self { rights: Right::join(estates, lists), open, notes: notes.unwrap_or_default() })
    }
}
