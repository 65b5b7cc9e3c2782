//! Finds the objects in a chart's `crds/` folders. A real install creates them before it renders, so templates see
//! their kinds, but a dry run skips them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::dry_run::{Call, ON_SERVER};
use super::offline::read_templates;
use super::{Clock, Renderer};
use crate::chart::{Handling, HelmVersion, Manifest};
use crate::error::HelmError;
use crate::flags::Purpose;
use crate::piped::Pipes;
use crate::program::Prepared;
use crate::stand_in::ClusterView;

impl Renderer<'_> {
    /// Only `helm template` leaves out the CRDs of disabled subcharts, but it prints nothing unless the templates
    /// render, and they may need those very kinds. So it is run against a view in which everything from `helm show
    /// crds` is installed.
    pub(super) async fn crds(&self, view: &ClusterView, earlier_values: Option<&Value>) -> Result<Manifest, HelmError> {
        let flags = &self.invocation.flags;
        if flags.is_on("skip-crds") {
            return Ok(Manifest::default());
        }
        let mut command = self.invocation.quiet_helm();
        command.args(["show", "crds"]).args(flags.words(Purpose::Fetch, &BTreeMap::new()));
        command.args(["--", &self.invocation.chart]);
        let listed = self.invocation.output_of("show crds", Prepared { command, pipes: Pipes::default() }).await?;
        // `helm show` does not fetch missing dependencies, so it may not have seen theirs.
        if !listed.contains("kind") && !flags.is_on("dependency-update") {
            return Ok(Manifest::default());
        }
        let mut all = Manifest::default();
        for file in split_files(&listed) {
            // This is only a first guess. What cannot be read here is reported when the exact list is read.
            let _ = all.add("(chart)/crds/", &file);
        }

        let mut view = ClusterView { owns_all: true, records: Some(Vec::new()), ..view.clone() };
        self.install_into(&mut view, &all, "install");
        let mut words = [&["template", "--include-crds"][..], &ON_SERVER].concat();
        // Helm 3 takes its API versions from the server only with this, and Helm 4 refuses it beside --dry-run.
        words.extend((self.helm == HelmVersion::Three).then_some("--validate"));
        let call = Call { words: &words, purpose: Purpose::Crds, earlier_values, clock: Clock::Local };
        // If the templates do not render, the dry run that comes next says why.
        let Ok(output) = self.call(&view, &call).await?.printed else { return Ok(all) };
        let mut manifest = read_templates(&output, false)?;
        manifest.objects.retain(|object| matches!(object.handling, Handling::InstalledOnce));
        Ok(manifest)
    }
}

/// Helm 3 prints one file after another with no separator, so a top-level key that comes again starts the next one.
fn split_files(listed: &str) -> Vec<String> {
    let (mut files, mut file, mut keys) = (Vec::new(), String::new(), BTreeSet::new());
    for line in listed.lines() {
        let key = line.split_once(':').map(|(key, _)| key).filter(|key| key.starts_with(char::is_alphabetic));
        let follows_json = key.is_some() && file.trim_start().starts_with('{');
        if line.starts_with("---") || line.starts_with('{') || follows_json || key.is_some_and(|it| keys.contains(it)) {
            files.push(std::mem::take(&mut file));
            keys.clear();
        }
        keys.extend(key);
        file.extend([line, "\n"]);
    }
    files.push(file);
    files
}
