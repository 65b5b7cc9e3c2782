//! One dry run of Helm against the stand-in.

use keelgate_access::rbac::Right;
use keelgate_access::{is_dns_label, is_dns_subdomain};
use serde::Deserialize;
use serde_json::Value;

use super::{Clock, Renderer, Rendering};
use crate::chart::Kinds;
use crate::error::HelmError;
use crate::flags::Purpose;
use crate::records::Stored;
use crate::stand_in::{ClusterView, ServedKind, StandIn, Traffic};

/// Helm stops at the first `lookup` of a kind that is not served, so each of those takes a run.
const MAX_RUNS: usize = 16;
/// Validating against the cluster's schemas has no bearing on rights, and the schemas are large.
pub(super) const ON_SERVER: [&str; 2] = ["--dry-run=server", "--disable-openapi-validation"];

/// How to run Helm.
pub(super) struct Call<'a> {
    pub(super) words: &'a [&'a str],
    pub(super) purpose: Purpose,
    pub(super) earlier_values: Option<&'a Value>,
    pub(super) clock: Clock,
}

/// How the last run ended.
pub(super) struct Outcome {
    /// Helm's output, or its error with secrets hidden.
    pub(super) printed: Result<String, String>,
    traffic: Traffic,
    unserved: Vec<ServedKind>,
}

impl Renderer<'_> {
    pub(super) async fn dry_run(
        &self,
        view: &ClusterView,
        earlier_values: Option<&Value>,
        clock: Clock,
    ) -> Result<Rendering, HelmError> {
        let words = [&["upgrade", "--install", "--output=json"][..], &ON_SERVER].concat();
        let call = Call { words: &words, purpose: Purpose::DryRun, earlier_values, clock };
        let Outcome { printed, traffic, unserved } = self.call(view, &call).await?;
        let mut rendering =
            Rendering { lookups: traffic.reads, refused: traffic.refused, unserved, ..Rendering::default() };
        let output = match printed {
            Ok(output) => output,
            Err(words) => return Ok(Rendering { failure: Some(words), ..rendering }),
        };
        // Helm reports its downloads first. The parser's message is dropped, as it may quote the release's values.
        let line = output.lines().rfind(|line| line.starts_with('{')).unwrap_or_default();
        rendering.release = serde_json::from_str(line).map_err(|_| HelmError::NoRelease)?;
        rendering.manifest = Stored::deserialize(&rendering.release).map_err(|_| HelmError::NoRelease)?.manifest()?;

        // Helm reads the chart's own objects to see whose they are, and the right to do so is counted with them.
        let known = self.resources_in(view);
        let kinds = Kinds::new(&known, []);
        for object in rendering.manifest.objects.iter().filter(|object| object.is_managed()) {
            let read = Right { verb: "get".into(), ..kinds.target(object, &self.invocation.namespace) };
            rendering.lookups.remove(&read);
            rendering.refused.remove(&read);
        }
        Ok(rendering)
    }

    /// Runs Helm. It prints no objects if a kind is not served or an object belongs to another release. We want to
    /// report the missing rights as well as those obstacles, so Helm is run again with each one removed from its view.
    pub(super) async fn call(&self, view: &ClusterView, call: &Call<'_>) -> Result<Outcome, HelmError> {
        let (mut view, mut unserved, mut runs) = (view.clone(), Vec::new(), 0);
        loop {
            let (printed, traffic) = self.run_once(&view, call).await?;
            runs += 1;
            let said = printed.as_ref().err().map_or("", String::as_str);
            let known = self.resources_in(&view);
            let mut lacking = unserved_kinds(said, &Kinds::new(&known, []));
            lacking.retain(|kind| !view.kinds.contains(kind));
            let is_disowned = !view.owns_all && said.contains("cannot be imported into the current release");
            if runs == MAX_RUNS || (lacking.is_empty() && !is_disowned) {
                let printed = printed.map_err(|said| self.redacted(&said, &traffic));
                return Ok(Outcome { printed, traffic, unserved });
            }
            view.owns_all |= is_disowned;
            view.kinds.extend(lacking.iter().cloned());
            unserved.extend(lacking);
        }
    }

    async fn run_once(
        &self,
        view: &ClusterView,
        call: &Call<'_>,
    ) -> Result<(Result<String, String>, Traffic), HelmError> {
        let stand_in = StandIn::open(self.invocation, self.cluster, view).await.map_err(HelmError::StandIn)?;
        let mut helm = stand_in.helm().map_err(HelmError::StandIn)?;
        if call.clock == Clock::Far {
            let is_morning = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).hour() < 12;
            helm.env("TZ", if is_morning { "Etc/GMT+12" } else { "Etc/GMT-14" });
        }
        // The pipes are made and handed over with no pause between, so no other Helm inherits them.
        let run = async {
            self.invocation.run(self.invocation.prepare(helm, call.words, call.purpose, call.earlier_values)?).await
        };
        let (printed, mut traffic) = stand_in.serve_during(run).await.map_err(HelmError::StandIn)?;
        traffic.failure.take().map_or(Ok(()), Err)?;
        Ok((printed?, traffic))
    }

    fn redacted(&self, said: &str, traffic: &Traffic) -> String {
        let mut redactor = self.invocation.redactor();
        redactor.hide_values(self.stored_values);
        traffic.shown.iter().for_each(|object| redactor.hide_object(object));
        redactor.apply(said)
    }
}

/// The kinds that Helm says it could not find, for an object or for `lookup`.
fn unserved_kinds(said: &str, kinds: &Kinds) -> Vec<ServedKind> {
    let of_objects = said.split("no matches for kind \"").skip(1).filter_map(|rest| {
        let (kind, rest) = rest.split_once("\" in version \"")?;
        Some((rest.split_once('"')?.0, kind))
    });
    let of_lookups = said.split("error calling lookup: unable to get apiresource from unstructured: ").skip(1);
    let of_lookups = of_lookups.filter_map(|rest| rest.split_once(':')?.0.split_once(", Kind="));
    let mut found = Vec::new();
    for (api_version, kind) in of_objects.chain(of_lookups) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let is_kind = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let served = ServedKind { resource: kinds.resource(group, kind), version: version.to_owned() };
        if is_kind && is_dns_label(version) && (group.is_empty() || is_dns_subdomain(group)) && !found.contains(&served)
        {
            found.push(served);
        }
    }
    found
}
