//! Why a scope cannot be started, found or stopped.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use keelgate_document::printable;
use keelgate_files::FileError;
use keelgate_server::pki::IssueError;

/// What went wrong with a scope itself. The failure of its command is an exit code, and not one of these.
#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    /// This folder cannot be made or written to.
    #[error("cannot keep the scope's files in {0}")]
    Files(PathBuf, #[source] io::Error),
    /// The file that GitHub's runner reads cannot be written.
    #[error("cannot hand variables to the job's later steps: GITHUB_ENV names {0}")]
    Export(PathBuf, #[source] io::Error),
    /// This program does not start.
    #[error("cannot run {0}")]
    Spawn(String, #[source] io::Error),
    /// The folder is not named like a scope's, or belongs to someone else.
    #[error("{0} is not the folder of one of your scopes")]
    Foreign(PathBuf),
    /// No scope was named, and each of these folders holds one, for that namespace.
    #[error("several scopes are running here, so name one:{}", one_a_line(.0))]
    Ambiguous(Vec<(PathBuf, String)>),
    /// The scope that was named is no longer running.
    #[error("the scope has ended: start another")]
    Ended,
    /// The scope was told to stop this long ago.
    #[error("the scope has not ended after {0:?}, though its kubeconfig is gone")]
    Stuck(Duration),
    /// The scope would end while Helm still waits.
    #[error("the scope would end after {ttl}, before Helm's --timeout of {timeout}; raise --ttl, or lower --timeout")]
    TooShort {
        /// The scope's time limit, as a user writes it.
        ttl: String,
        /// Helm's, in the same form.
        timeout: String,
    },
    /// The environment is left over from a scope that has ended.
    #[error("KUBECONFIG still names a scope that has ended; unset it, or give --kubeconfig")]
    StaleKubeconfig,
    /// The environment is left over from a scope that never started.
    #[error("KUBECONFIG names no cluster, because an earlier scope failed to start; give --kubeconfig")]
    NoKubeconfig,
    /// The system is Windows.
    #[error("a scope cannot run in the background on Windows: put the commands in a script, and use `scope run`")]
    CannotDetach,
    /// The system does not show Helm's command line, and so not the flags that Helm took out of the scope's command.
    #[error("cannot see whether Helm took flags such as -n out of the command: run `keelgate scope run` without Helm")]
    CommandUnseen,
    /// The record's path is that of a folder.
    #[error("--record takes a file, and {0} is a folder")]
    RecordIsFolder(PathBuf),
    /// The proxy does not start.
    #[error(transparent)]
    Proxy(#[from] keelgate_server::scope::ScopeError),
    /// The proxy's certificate cannot be made.
    #[error(transparent)]
    Certificate(#[from] IssueError),
    /// The kubeconfig, a shell's start-up file or the record cannot be written.
    #[error(transparent)]
    Write(#[from] FileError),
    /// The system has no runtime or signal handler to give.
    #[error("cannot start")]
    System(#[source] io::Error),
    /// The writer that the caller gave has failed.
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

fn one_a_line(scopes: &[(PathBuf, String)]) -> String {
    let line = |(folder, namespace): &(PathBuf, String)| {
        // Quoted, since the user is to paste it into a command.
        let folder = folder.to_string_lossy();
        format!("\n  {} for {namespace}", printable(&shlex::try_quote(&folder).unwrap_or_default()))
    };
    scopes.iter().map(line).collect()
}
