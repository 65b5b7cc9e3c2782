//! The arguments that say who asks and for what, as kubectl users type them.

use clap::builder::NonEmptyStringValueParser;
use keelgate_access::{Action, Identity, Resources, TypedAction};
use keelgate_analysis::estate::snapshot::Extent;
use keelgate_iam::Arn;

use crate::error::Error;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct ActionArguments {
    /// Such as get, list, create or impersonate
    #[arg(required = true, value_parser = NonEmptyStringValueParser::new())]
    verb: Option<String>,

    /// Such as pods, deploy, deployments.apps/web or Secret; or a path such as /healthz
    #[arg(value_name = "RESOURCE[.GROUP][/NAME] | /URL", required = true)]
    target: Option<String>,

    /// A subresource, such as exec, log or scale
    #[arg(long, value_name = "NAME")]
    subresource: Option<String>,

    /// The namespace [default: default]
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) namespace: Option<String>,

    /// Ask about all namespaces at once
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl ActionArguments {
    /// Resolves the resource's name, and prints a warning for whatever is probably not meant.
    pub(crate) fn resolve(&self, known: &Resources) -> Result<Action, Error> {
        let typed = TypedAction {
            verb: self.verb.as_deref().unwrap_or_default(),
            target: self.target.as_deref().unwrap_or_default(),
            subresource: self.subresource.as_deref().unwrap_or_default(),
            namespace: if self.all_namespaces { Some("") } else { self.namespace.as_deref() },
        };
        let (action, doubts) = typed.resolve(known)?;
        doubts.iter().for_each(output::warning);
        // kubectl's own commands take the context's namespace, so its users expect that of a plugin too.
        if crate::program::is_plugin() && self.namespace.is_none() && action.namespace() == "default" {
            output::warning("this is about the namespace default, whatever the context says: name one with -n");
        }
        Ok(action)
    }
}

#[derive(Clone, clap::Args)]
pub(crate) struct IdentityArguments {
    /// The user, such as dana or system:serviceaccount:ci:deployer
    #[arg(long = "as", value_name = "USER", value_parser = NonEmptyStringValueParser::new(), required_unless_present = "arn")]
    user: Option<String>,

    /// An IAM user, role or role session, in place of --as: the identity mappings among the inputs say who it is
    #[arg(long = "as-arn", value_name = "ARN", conflicts_with_all = ["user", "groups"])]
    pub(crate) arn: Option<Arn>,

    /// A group of the user. May be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,

    /// The user's UID
    #[arg(long = "as-uid", value_name = "UID")]
    uid: Option<String>,

    /// One value of the user's `extra`. May be repeated
    #[arg(long = "as-user-extra", value_name = "KEY=VALUE", value_parser = key_and_value)]
    extra: Vec<(String, String)>,
}

pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl IdentityArguments {
    /// How much of a live cluster is needed to answer for this caller. Only a kubelet's rights depend on pods.
    pub(crate) fn extent(&self) -> Extent {
        match (&self.arn, self.groups.iter().any(|group| group == keelgate_access::groups::NODES)) {
            (Some(_), _) => Extent::Logins,
            (None, true) => Extent::Decisions,
            (None, false) => Extent::Rbac,
        }
    }

    pub(crate) fn names_nobody(&self) -> bool {
        self.user.is_none() && self.arn.is_none() && self.groups.is_empty()
    }

    /// `mapped` is the identity behind `--as-arn`.
    pub(crate) fn into_identity(self, mapped: Option<Identity>) -> Identity {
        let mut identity = mapped.unwrap_or_else(|| {
            Identity::impersonated(self.user.unwrap_or_else(|| keelgate_sets::UNNAMED.into()), self.groups)
        });
        identity.uid = self.uid.unwrap_or(identity.uid);
        for (key, value) in self.extra {
            identity.extra.entry(key).or_default().push(value);
        }
        identity
    }
}
