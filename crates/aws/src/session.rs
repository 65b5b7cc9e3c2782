//! One caller: a region, and credentials that are fetched when needed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use aws_config::identity::IdentityCache;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::ProvideRegion;
use aws_config::provider_config::ProviderConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::http::HttpConnectorSettings;
use tokio::sync::Mutex;

use crate::cache::Entry;
use crate::plan::{Plan, Source};
use crate::profiles::{Profiles, SDK_PROFILE};
use crate::{Error, Role, http, variable};

/// Credentials with less time left are replaced.
const RENEWAL: Duration = Duration::from_mins(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Whoever runs a command.
pub trait Person: Send + Sync {
    /// The current code of this MFA device.
    fn mfa_code(&self, serial: &str) -> Option<String>;
    /// Hears of a failure or a delay that only costs time.
    fn warn(&self, trouble: &(dyn std::error::Error + 'static));
}

/// Which credentials to use. The default is whatever the environment offers.
#[derive(Default)]
pub struct Options {
    /// A profile, which outranks keys in the environment.
    pub profile: Option<String>,
    /// A region, which outranks the environment's and the profile's.
    pub region: Option<String>,
    /// A role to assume with the credentials found.
    pub role: Option<Role>,
    /// A folder for temporary credentials. Its locks block the thread, so it is for commands and not for servers.
    pub cache: Option<PathBuf>,
    /// Who to ask for an MFA code.
    pub person: Option<Box<dyn Person>>,
}

/// One caller. Its credentials are renewed before they end, so it may be kept for good.
pub struct Session {
    pub(crate) config: SdkConfig,
    pub(crate) region: String,
    /// Whether the region was set somewhere, and is not merely a place to find STS.
    pub(crate) region_is_set: bool,
    pub(crate) connector: http::Lazy,
    providers: ProviderConfig,
    profiles: Profiles,
    plan: Plan,
    cache: Option<PathBuf>,
    person: Option<Box<dyn Person>>,
    current: Mutex<Option<Credentials>>,
}

impl Session {
    /// Reads the environment and the profiles. The metadata service is asked for a region only if there is none,
    /// and the credentials are to come from there too.
    pub async fn open(options: Options) -> Result<Self, Error> {
        Self::new(options, false).await
    }

    /// For a server that calls regional services. The metadata service is asked for a missing region whatever the
    /// credentials, and there is no session without one, so a failed lookup can be tried again.
    pub async fn open_regional(options: Options) -> Result<Self, Error> {
        Self::new(options, true).await
    }

    async fn new(options: Options, needs_region: bool) -> Result<Self, Error> {
        let Options { profile, region, role, cache, person } = options;
        let profiles = Profiles::load(profile.as_deref())?;
        let mut plan = Plan::new(&profiles, profile.is_some())?;
        plan.roles.extend(role);
        let partitions = plan.roles.iter().map(Role::partition).collect::<Result<Vec<_>, _>>()?;

        let ca_bundle = variable("AWS_CA_BUNDLE").or_else(|| profiles.get("ca_bundle")).map(PathBuf::from);
        let client = http::client(ca_bundle.clone());
        let behavior = BehaviorVersion::latest();
        let providers = ProviderConfig::without_region().with_http_client(client.clone());
        let providers = providers.with_behavior_version(Some(behavior));

        let mut region = region.or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION"));
        region = region.or_else(|| profiles.get("region"));
        if region.is_none() && (needs_region || matches!(plan.source, Source::Instance)) {
            let instance = ImdsRegionProvider::builder().configure(&providers).build();
            region = ProvideRegion::region(&instance).await.map(|region| region.to_string());
        }
        let region_is_set = region.is_some();
        let region = match (region, partitions.first().copied()) {
            (Some(region), _) => checked(region)?,
            (None, _) if needs_region => return Err(Error::NoInstanceRegion),
            (None, None | Some("aws")) => "us-east-1".to_owned(),
            // Credentials of one partition are worthless in another.
            (None, Some(_)) => return Err(Error::NoRegion),
        };

        let timeouts =
            TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_timeout(CALL_TIMEOUT).build();
        let config = aws_config::defaults(behavior)
            .profile_files(profiles.for_sdk(profiles.selected()))
            .profile_name(SDK_PROFILE)
            .region(Region::new(region.clone()))
            .http_client(client)
            .timeout_config(timeouts.clone())
            .identity_cache(IdentityCache::no_cache())
            .no_credentials()
            .load()
            .await;
        let providers = providers
            .with_region(config.region().cloned())
            .with_use_fips(config.use_fips())
            .with_use_dual_stack(config.use_dual_stack())
            .with_timeout_config(timeouts);
        let connector = http::Lazy::new(ca_bundle, HttpConnectorSettings::default());
        let current = Mutex::default();
        Ok(Self { config, region, region_is_set, connector, providers, profiles, plan, cache, person, current })
    }

    /// The region that requests are signed for.
    pub fn region(&self) -> &str {
        &self.region
    }

    /// A setting, from this environment variable or else this key of the profile.
    pub fn setting(&self, name: &str, key: &str) -> Option<String> {
        variable(name).or_else(|| self.profiles.get(key))
    }

    /// Where the credentials come from, for people.
    pub fn origin(&self) -> String {
        let source = self.plan.source.to_string();
        self.plan.roles.iter().fold(source, |text, role| format!("{text}, then the role {}", role.arn))
    }

    /// Credentials that have not expired.
    pub async fn credentials(&self) -> Result<Credentials, Error> {
        let mut current = self.current.lock().await;
        if let Some(credentials) = current.as_ref().filter(|credentials| outlast(credentials, RENEWAL)) {
            return Ok(credentials.clone());
        }
        // Boxed, to spare every caller's future the size of the SDK's.
        let credentials = Box::pin(self.fetch()).await?;
        if !outlast(&credentials, Duration::ZERO) {
            return Err(Error::Expired);
        }
        Ok(current.insert(credentials).clone())
    }

    /// The configuration of an SDK client that signs with these.
    pub(crate) fn signing_with(&self, credentials: Credentials) -> SdkConfig {
        self.config.to_builder().credentials_provider(SharedCredentialsProvider::new(credentials)).build()
    }

    /// Goes back through the roles to the last step that is cached, and forward from there. So one MFA code serves
    /// every role that is assumed after it.
    async fn fetch(&self) -> Result<Credentials, Error> {
        let from_source = || self.plan.source.fetch(&self.profiles, &self.providers);
        // No setting tells apart the machines that share a home, so their own keys must.
        let machine = match self.plan.source {
            Source::Container | Source::Instance => Some(from_source().await?),
            _ => None,
        };
        let (mut roles, mut missing) = (self.plan.roles.as_slice(), Vec::new());
        let started = Instant::now();
        let mut credentials = loop {
            let mut entry = self.entry(machine.as_ref().map(Credentials::access_key_id), roles);
            if let Some(cached) = entry.as_mut().and_then(|entry| self.cached(entry, started)) {
                break cached;
            }
            let Some((role, earlier)) = roles.split_last() else {
                break match machine {
                    Some(credentials) => credentials,
                    None => self.keep(entry, from_source().await?),
                };
            };
            missing.push((role, entry));
            roles = earlier;
        };
        while let Some((role, entry)) = missing.pop() {
            let sts = aws_sdk_sts::Client::new(&self.signing_with(credentials));
            credentials = self.keep(entry, role.assume(&sts, self.person.as_deref()).await?);
        }
        Ok(credentials)
    }

    /// The cache's entry for the source followed by `roles`.
    fn entry(&self, machine_key: Option<&str>, roles: &[Role]) -> Option<Entry> {
        // A machine's own credentials are near at hand, and must not follow a shared home to another machine.
        let is_worth_keeping =
            !roles.is_empty() || matches!(self.plan.source, Source::Profile(..) | Source::WebIdentity);
        let folder = self.cache.as_ref().filter(|_| is_worth_keeping)?;
        // More than is needed, since a needless miss costs a call and a wrong hit is somebody else's identity.
        let environment: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_encoded_bytes())))
            .filter(|(name, _)| name.to_ascii_uppercase().starts_with("AWS_") && !name.ends_with("_REGION"))
            .collect();
        let web_identity = self.plan.source.token_file().and_then(|path| std::fs::read(path).ok());
        let source = (self.plan.source.to_string(), &self.profiles.texts, environment, web_identity, machine_key);
        Entry::of(folder, &(source, roles)).inspect_err(|error| self.warn(error)).ok()
    }

    /// What the entry holds, now or once another run has filled it. With none, filling it falls to this run.
    fn cached(&self, entry: &mut Entry, started: Instant) -> Option<Credentials> {
        let usable = |entry: &Entry| entry.read().filter(|cached| outlast(cached, RENEWAL));
        usable(entry).or_else(|| {
            if let Err(error) = entry.lock(started, |delay| self.warn(delay)) {
                self.warn(&error);
            }
            usable(entry)
        })
    }

    fn keep(&self, entry: Option<Entry>, credentials: Credentials) -> Credentials {
        if let Some(Err(error)) = entry.map(|entry| entry.write(&credentials)) {
            self.warn(&error);
        }
        credentials
    }

    fn warn(&self, trouble: &(dyn std::error::Error + 'static)) {
        if let Some(person) = &self.person {
            person.warn(trouble);
        }
    }
}

fn outlast(credentials: &Credentials, time: Duration) -> bool {
    credentials.expiry().is_none_or(|expiry| expiry > SystemTime::now() + time)
}

/// A region becomes part of a host name.
pub(crate) fn checked(region: String) -> Result<String, Error> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit());
    if region.split('-').all(is_word) { Ok(region) } else { Err(Error::Region(region)) }
}
