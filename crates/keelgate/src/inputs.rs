//! The flags that name a command's inputs, and reading those.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use keelgate_access::KubernetesVersion;
use keelgate_access::policy::{InstantError, parse_instant};
use keelgate_analysis::estate::gather::{Estates, Gathering, Pairs, bearing_of};
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_analysis::{Estate, EstateInputs};
use keelgate_document::{Input, Origin, Problem, Tree, Turn, printable};
use keelgate_files::repository::{self, Counterpart};
use keelgate_files::system::NULL_DEVICE;

use crate::error::Error;
use crate::live::ClusterArguments;
use crate::output;
use crate::via::ViaArgument;

pub(crate) const STDIN_NAME: &str = "<stdin>";

#[derive(clap::Args)]
#[command(next_help_heading = "Inputs")]
pub(crate) struct InputArguments {
    /// A YAML or JSON file, a folder or repository, or - for stdin. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,

    /// Leave this out of folders, in gitignore's syntax, as .keelgateignore does. May be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,

    /// Let Kustomize and Helm fetch remote bases and charts. Only for inputs that you trust
    #[arg(long)]
    fetch: bool,

    /// The longest that Kustomize or Helm may take over one overlay or chart
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = time_limit)]
    render_timeout: Duration,

    /// The chain, read as kube-apiserver reads it [default: the one among the inputs, or each Policy, Node, RBAC]
    #[arg(long, value_name = "FILE")]
    authorization_config: Option<PathBuf>,

    /// Where objects without a namespace go
    #[arg(long, value_name = "NAMESPACE", default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    default_namespace: String,

    /// Answer for this time, such as 2027-01-05T18:00:00Z, without the rules that have expired by then [default: now]
    #[arg(long, value_name = "TIME", value_parser = instant)]
    at: Option<Timestamp>,

    /// Answer for this Kubernetes, such as 1.36 [default: that of a snapshot or --live]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubernetesVersion>,

    /// Read the cluster first; -f on top of it previews a change
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    cluster: ClusterArguments,
}

/// What is read before any file of -f.
struct Base {
    /// The name and text of its file.
    chain: Option<(String, String)>,
    cluster: Option<String>,
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call a file.
pub(crate) fn name_of(path: &Path) -> String {
    if is_stdin(path) { STDIN_NAME.to_owned() } else { path.display().to_string() }
}

impl InputArguments {
    pub(crate) fn reads_stdin(&self) -> bool {
        self.files.iter().any(|path| is_stdin(path))
    }

    /// Whether there is nothing but Kubernetes' defaults to look at.
    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.authorization_config.is_none() && !self.live
    }

    /// A phrase for each input, for people.
    pub(crate) fn in_words(&self) -> Vec<String> {
        let cluster = self.live.then(|| match self.cluster.choice().names() {
            Some([cluster, context]) if cluster == context => format!("the cluster {cluster}"),
            Some([cluster, context]) => format!("the cluster {cluster} (context {context})"),
            None => "the cluster in which Keelgate ran".to_owned(),
        });
        cluster.into_iter().chain(self.files.iter().chain(&self.authorization_config).map(|it| name_of(it))).collect()
    }

    /// The time that --at gives.
    pub(crate) fn time(&self) -> Option<Timestamp> {
        self.at
    }

    /// The kubeconfig's context, unless files are named.
    pub(crate) fn cluster_alone(&self) -> Option<keelgate_cluster::ClusterChoice> {
        self.files.is_empty().then(|| self.cluster.choice())
    }

    /// Warns if no inputs are named, since an answer from Kubernetes' defaults alone is easily mistaken for the
    /// cluster's.
    pub(crate) fn warn_if_empty(&self) {
        if self.is_empty() {
            output::warning("no inputs are named, so only Kubernetes' defaults count: use -f or --live");
        }
    }

    /// Reads the files once, and as much of a live cluster as the AccessTests among them need.
    pub(crate) fn load_for_tests(&self, via: ViaArgument) -> Result<&'static Estates, Error> {
        let trees = self.read_trees()?;
        let mut texts = trees.iter().flat_map(|tree| &tree.inputs).map(|input| &input.text);
        let may_hold_invariants = texts.any(|text| text.contains("AccessTest") && text.contains("only"));
        let estates =
            self.gather(&trees, if may_hold_invariants { Extent::Everything } else { Extent::Decisions }, false)?;
        warn(whole(&estates), true);
        Ok(kept(via.complete(estates)))
    }

    /// Reads what is needed to decide requests, with so much of a live cluster, and prints the warnings.
    pub(crate) fn load_to_decide(&self, extent: Extent, via: ViaArgument) -> Result<&'static Estates, Error> {
        Ok(kept(via.complete(self.read(extent)?)))
    }

    /// The same for a command that does not depend on where the Policies run.
    pub(crate) fn load(&self, extent: Extent) -> Result<&'static Estates, Error> {
        self.read(extent).map(kept)
    }

    fn read(&self, extent: Extent) -> Result<Estates, Error> {
        self.warn_if_empty();
        let estates = self.gather(&self.read_trees()?, extent, false)?;
        warn(whole(&estates), true);
        Ok(estates)
    }

    /// Reads who IAM callers are, and prints the warnings.
    pub(crate) fn load_mappings(&self) -> Result<&'static Estates, Error> {
        let estates = self.gather(&self.read_trees()?, Extent::Mappings, false)?;
        warn(whole(&estates), false);
        Ok(kept(estates))
    }

    /// Reads everything. A value in a Policy that never matches is left for `lint` to report among its findings.
    pub(crate) fn load_to_lint(&self, via: ViaArgument) -> Result<&'static Estates, Error> {
        let estates = self.gather(&self.read_trees()?, Extent::Everything, true)?;
        warn(whole(&estates), false);
        Ok(kept(via.complete(estates)))
    }

    fn gather(&self, trees: &[Tree], extent: Extent, keeps_dead_values: bool) -> Result<Estates, Error> {
        let base = self.read_base(extent)?;
        let start = || self.start(&base);
        let mut gathering = Gathering::new(&start);
        if keeps_dead_values {
            gathering.keep_dead_values();
        }
        trees.iter().for_each(|tree| gathering.add(tree));
        Ok(gathering.finish()?)
    }

    /// Each side's files on top of these inputs, which are read once, handed to `compare`.
    pub(crate) fn with_sides<T>(&self, sides: [&Path; 2], compare: impl FnOnce(&Pairs<'_>) -> T) -> Result<T, Error> {
        if sides.iter().filter(|side| is_stdin(side)).count() + usize::from(self.reads_stdin()) > 1 {
            return Err(Error::Usage("- is given twice, and stdin can be read only once".into()));
        }
        let (mut shared, [before, after]) = (self.read_trees()?, sides);
        let read = |side: &Path, path, earlier| match ["/dev/null", NULL_DEVICE]
            .iter()
            .any(|it| side.as_os_str().eq_ignore_ascii_case(it))
        {
            true => Ok(Tree::default()),
            false => self.read_tree(side, Some(Counterpart { path, earlier })),
        };
        let earlier = read(before, after, None)?;
        let later = read(after, before, Some(&earlier))?;
        let mut trees = [earlier, later];
        // A shared Config may list one side's Policies, which the other side must not get from it.
        let is_listed =
            |input: &Input| input.origin == Origin::Found && matches!(input.place.steps.last(), Some(Turn::Through(_)));
        if shared.iter().flat_map(|tree| &tree.inputs).any(is_listed) {
            let of_sides: BTreeSet<PathBuf> = trees.iter().flat_map(files).collect();
            shared
                .iter_mut()
                .for_each(|tree| tree.inputs.retain(|it| !is_listed(it) || !of_sides.contains(&real(&it.name))));
        }
        let of_both: BTreeSet<PathBuf> = shared.iter().flat_map(files).collect();
        if !of_both.is_empty() {
            let [of_before, of_after] = trees.each_ref().map(|tree| files(tree).collect::<BTreeSet<_>>());
            if let Some(path) = of_before.symmetric_difference(&of_after).find(|path| of_both.contains(*path)) {
                return Err(Error::Usage(format!(
                    "{} belongs to one side, but -f gives it to both, which would hide its changes: leave it out of -f",
                    path.display()
                )));
            }
            trees.iter_mut().for_each(|tree| leave_out(tree, &of_both));
        }
        let base = self.read_base(Extent::Everything)?;
        for input in trees.iter().flat_map(|tree| &tree.inputs).filter(|_| base.chain.is_some()) {
            if input.text.contains("AuthorizationConfiguration") {
                let name = printable(&input.name);
                output::warning(format_args!(
                    "{name}: its chain is not compared, since --authorization-config is given"
                ));
            }
        }
        let start = || self.start(&base);
        let mut gathering = Gathering::new(&start);
        shared.iter().for_each(|tree| gathering.add(tree));
        let pairs = gathering.pair(trees.each_ref())?;
        warn(pairs.all.iter().filter(|pair| !pair.is_partial).flat_map(|pair| &pair.estates), true);
        let result = compare(&pairs);
        // The process is about to end, which frees a large estate sooner than taking it apart would.
        std::mem::forget(pairs);
        Ok(result)
    }

    fn read_base(&self, extent: Extent) -> Result<Base, Error> {
        if self.cluster.is_given() && !self.live {
            return Err(Error::Usage("--kubeconfig and --context choose the cluster of --live: add that flag".into()));
        }
        let named = |path: &Path| keelgate_files::read_text(path).map(|text| (path.display().to_string(), text));
        let chain = self.authorization_config.as_deref().map(named).transpose()?;
        let cluster = if self.live { Some(self.cluster.take_snapshot(extent)?.to_text()) } else { None };
        Ok(Base { chain, cluster })
    }

    fn start(&self, base: &Base) -> EstateInputs {
        // Read once, so that all overlays and both sides of a diff are seen at the same instant.
        static NOW: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
        let mut inputs = EstateInputs::new(&self.default_namespace);
        inputs.set_time(self.at.unwrap_or_else(|| *NOW));
        self.kubernetes_version.into_iter().for_each(|version| inputs.set_version(version));
        base.chain.iter().for_each(|(name, text)| inputs.set_authorization_config(name, text));
        base.cluster.iter().for_each(|snapshot| inputs.add_live_cluster(snapshot));
        inputs
    }

    /// What each -f holds. A file counts once, however often it is named.
    fn read_trees(&self) -> Result<Vec<Tree>, Error> {
        let (mut trees, mut seen) = (Vec::<Tree>::new(), BTreeSet::new());
        for (position, path) in self.files.iter().enumerate() {
            if self.files.iter().take(position).any(|earlier| earlier == path) {
                continue;
            }
            let mut tree = self.read_tree(path, None)?;
            if tree.is_empty {
                let name = path.display();
                return Err(Error::Usage(format!("{name} holds no .yaml, .yml or .json file that is not excluded")));
            }
            if self.files.len() > 1 {
                leave_out(&mut tree, &seen);
                seen.extend(files(&tree));
            }
            trees.push(tree);
        }
        Ok(trees)
    }

    fn read_tree(&self, path: &Path, counterpart: Option<Counterpart<'_>>) -> Result<Tree, Error> {
        // It draws only on a terminal, and only once something is rendered.
        let style =
            ProgressStyle::with_template("rendering {pos} of {len}").unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::no_length().with_style(style);
        let progress = |done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let options = repository::Options {
            exclude: &self.exclude,
            default_namespace: &self.default_namespace,
            may_fetch: self.fetch,
            time_limit: self.render_timeout,
            kubernetes_minors: (self.kubernetes_version)
                .map_or([KubernetesVersion::OLDEST, KubernetesVersion::NEWEST], |it| [it; 2])
                .map(KubernetesVersion::minor_number),
            bearing_of,
            progress: &progress,
        };
        let tree = if is_stdin(path) {
            let text = keelgate_files::read_stream(STDIN_NAME, std::io::stdin())?;
            repository::of_stream(STDIN_NAME, Arc::new(text), options)
        } else {
            repository::read(path, counterpart, options)?
        };
        bar.finish_and_clear();
        // An empty file in a folder may be a placeholder, and only gets a warning.
        match tree.inputs.iter().find(|input| input.origin == Origin::Named && input.text.trim().is_empty()) {
            Some(empty) => Err(Error::Usage(format!("{} is empty: did the command that wrote it fail?", empty.name))),
            None => Ok(tree),
        }
    }
}

fn instant(text: &str) -> Result<Timestamp, String> {
    parse_instant(text).map_err(|error| format!("it {error}: {}", InstantError::FIX))
}

fn time_limit(text: &str) -> Result<Duration, &'static str> {
    keelgate_server::parse_duration(text).filter(|it| !it.is_zero()).ok_or("write it with a unit, as 90s or 5m")
}

fn real(name: &str) -> PathBuf {
    Path::new(name).canonicalize().unwrap_or_else(|_| name.into())
}

/// The files that a tree reads as they are, and the Kustomizations and charts that it renders.
fn files(tree: &Tree) -> impl Iterator<Item = PathBuf> {
    let names: BTreeSet<&str> =
        tree.inputs.iter().filter(|it| it.origin != Origin::Deployed).map(|it| &*it.name).collect();
    names.into_iter().map(real)
}

fn leave_out(tree: &mut Tree, files: &BTreeSet<PathBuf>) {
    tree.inputs.retain(|it| it.origin == Origin::Deployed || it.lines.is_some() || !files.contains(&real(&it.name)));
}

/// Leaks a value, so that it can be borrowed for the rest of the process and a large one is never dropped piece by
/// piece.
pub(crate) fn kept<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn whole(estates: &Estates) -> impl Iterator<Item = &Estate> {
    estates.all().filter(|it| !it.is_partial()).map(|it| &it.estate)
}

/// Prints each warning once, however many estates have it.
fn warn<'e>(estates: impl Iterator<Item = &'e Estate>, of_unused_policies: bool) {
    let all = estates.flat_map(|it| {
        it.model.warnings.iter().cloned().chain(unused_policies(it).filter(move |_| of_unused_policies))
    });
    let mut seen = HashSet::new();
    output::warnings(&all.filter(|warning| seen.insert(warning.to_string())).collect::<Vec<_>>());
}

fn unused_policies(estate: &Estate) -> impl Iterator<Item = Problem> {
    estate.model.unused_policies().map(|policy| {
        let (message, fix) = keelgate_access::Model::UNUSED_POLICY;
        Problem::new(policy.location.clone(), format!("Policy {:?} {message}", policy.name), fix)
    })
}
