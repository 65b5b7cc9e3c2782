//! What a scope has to tell its user while it runs.

use keelgate_document::Problem;

/// Something that the user should hear of at once. The caller chooses the words, and where they go.
#[derive(Debug, Clone, Copy)]
pub enum Notice<'a> {
    /// The scope has been stopped from outside, so its command is being ended.
    Stopped,
    /// The scope is about to reach its time limit, so its command is being ended.
    TimeLimit,
    /// Why the scope refused one of the command's requests.
    Refused(&'a str),
    /// The record of used rights cannot cover this ClusterRole, which has an aggregation rule.
    AggregationNotRecorded(&'a str),
    /// The record of used rights lacks what a role grants, because the role could not be read.
    GrantNotRecorded(&'a Problem),
    /// The user's shell is of a kind whose start-up files may undo the scope's variables.
    UnknownShell,
    /// The command is being stopped, but the system does not say what it has started.
    ProcessesUnseen,
}
