//! Runs the user's Helm.

use std::process::{Command, Stdio};

use keelgate_document::printable;

use crate::chart::HelmVersion;
use crate::error::HelmError;
use crate::flags::Purpose;
use crate::invocation::Invocation;
use crate::piped::Pipes;
use crate::redact::Redactor;

/// The first Helm with `--dry-run=server`, without which `lookup` finds nothing.
const OLDEST: (u32, u32) = (3, 13);

/// A run of Helm that has not started yet.
pub struct Prepared {
    /// The program with its arguments.
    pub command: Command,
    /// What it reads piped values from.
    pub pipes: Pipes,
}

/// What Helm printed. An `Err` holds its error message, which may quote secrets until a [`Redactor`] has seen it.
pub(crate) type Printed = Result<String, String>;

impl Invocation {
    /// The real `helm upgrade --install`, less the connection, which is the caller's to set.
    pub fn upgrade_command(&self) -> Result<Prepared, HelmError> {
        self.prepare(Command::new(&self.program), &["upgrade", "--install"], Purpose::Upgrade, None)
    }

    /// A Helm that reads no terminal. With `HELM_DEBUG`, a failure would print the rendered Secrets.
    pub(crate) fn quiet_helm(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_remove("HELM_DEBUG").stdin(Stdio::null());
        command
    }

    /// Adds `words`, the user's flags and the release to a command. The user's values override `earlier_values`.
    pub(crate) fn prepare(
        &self,
        mut command: Command,
        words: &[&str],
        purpose: Purpose,
        earlier_values: Option<&serde_json::Value>,
    ) -> Result<Prepared, HelmError> {
        let mut pipes = self.piped.attach(&mut command).map_err(HelmError::Values)?;
        command.args(words).args(["--namespace", &self.namespace]);
        if let Some(values) = earlier_values {
            let path = pipes.add(values.to_string().into_bytes().into()).map_err(HelmError::Values)?;
            command.arg(format!("--values={path}"));
        }
        command.args(self.flags.words(purpose, &pipes.paths)).args(["--", &self.release, &self.chart]);
        Ok(Prepared { command, pipes })
    }

    /// A version that is newer than 4, or that cannot be read, is taken for 4.
    pub(crate) async fn helm_version(&self) -> Result<HelmVersion, HelmError> {
        let mut command = self.quiet_helm();
        command.args(["version", "--short"]);
        let text = self.output_of("version", Prepared { command, pipes: Pipes::default() }).await?;
        let mut numbers = text.trim().trim_start_matches('v').split('.').map(|number| number.parse::<u32>().ok());
        match numbers.next().flatten().zip(numbers.next().flatten()) {
            Some(version) if version < OLDEST => Err(HelmError::TooOld(printable(text.trim()).into_owned())),
            Some((3, _)) => Ok(HelmVersion::Three),
            _ => Ok(HelmVersion::Four),
        }
    }

    /// For a run that sees nothing of the cluster, and so can quote only the user's own values.
    pub(crate) async fn output_of(&self, command: &'static str, prepared: Prepared) -> Result<String, HelmError> {
        self.run(prepared).await?.map_err(|said| HelmError::Failed { command, words: self.redactor().apply(&said) })
    }

    pub(crate) async fn run(&self, Prepared { command, pipes: _open }: Prepared) -> Result<Printed, HelmError> {
        let cannot_run = |error| HelmError::Start(printable(&self.program.to_string_lossy()).into_owned(), error);
        let mut helm = tokio::process::Command::from(command);
        let child = helm.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        drop(helm);
        let output = child.map_err(cannot_run)?.wait_with_output().await.map_err(cannot_run)?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(match output.status.success() {
            true => Ok(text(&output.stdout)),
            false if output.stderr.trim_ascii().is_empty() => Err(output.status.to_string()),
            false => Err(text(&output.stderr)),
        })
    }

    /// Hides the values that were given as flags or piped in.
    pub(crate) fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        self.flags.secrets().into_iter().for_each(|secret| redactor.hide(secret));
        self.piped.contents().for_each(|content| redactor.hide_file(content));
        redactor
    }
}
