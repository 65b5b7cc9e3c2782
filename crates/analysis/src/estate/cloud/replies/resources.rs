//! Buckets, secrets and keys, from the replies about them.

use std::collections::{BTreeMap, HashMap};

use keelgate_iam::policy::{
    Effect, Encryption, NamedPolicy, Owner, Resource, ResourcePolicy, Surroundings, account_in,
};
use keelgate_sets::Answer;
use serde_json::Value;

use super::command::{Command, Subject, only, resources};
use super::{Keys, Reply, has_more, items, text};

const ANY_BUCKET: &str = "arn:*:s3:::*";
const ANY_KEY: &str = "arn:*:kms:*:*:key/*";

struct ResourceReader<'a> {
    surroundings: &'a mut Surroundings,
    /// The partition to use in the ARNs of buckets, since their replies do not name one.
    partition: &'a str,
    /// The ARN of the key that each alias stands for, by the alias's ARN.
    aliases: HashMap<&'a str, String>,
    keys: &'a Keys,
}

pub(super) fn fill(replies: &[Reply], keys: &Keys, partition: &str, surroundings: &mut Surroundings) {
    let aliases = replies.iter().flat_map(|it| it.items("Aliases")).filter_map(alias).collect();
    let mut reader = ResourceReader { surroundings, partition, aliases, keys };
    // A key's ID is resolved in the account and region of its bucket or secret, so those are read first.
    replies.iter().for_each(|reply| _ = reader.take(reply));
    replies.iter().for_each(|reply| _ = reader.take_encryption(reply));
    for reply in replies.iter().filter(|it| it.subject.is_none()) {
        reader.take_stray(reply);
    }
    reader.block_public_access(replies);
}

/// An alias's ARN, and that of its key.
pub(super) fn alias(entry: &Value) -> Option<(&str, String)> {
    let arn = text(entry, "/AliasArn")?;
    Some((arn, format!("{}:key/{}", arn.split_once(":alias/")?.0, text(entry, "/TargetKeyId")?)))
}

impl ResourceReader<'_> {
    fn entry(&mut self, arn: &str, reply: &Reply) -> &mut Resource {
        let new = || Resource { location: reply.location.clone(), ..Resource::unread(arn) };
        self.surroundings.resources.entry(arn.to_owned()).or_insert_with(new)
    }

    fn bucket_arn(&self, name: &str) -> String {
        format!("arn:{}:s3:::{name}", self.partition)
    }

    /// The ARN of a reply's subject. That of a key of which only the ID is known has wildcards.
    fn arn(&self, reply: &Reply) -> Option<String> {
        Some(match reply.subject.as_ref()? {
            Subject::Bucket(name) => self.bucket_arn(name),
            Subject::Key(id) if !id.starts_with("arn:") => format!("arn:*:kms:*:*:key/{id}"),
            Subject::Key(arn) | Subject::Secret(arn) => arn.clone(),
            _ => return None,
        })
    }

    fn take(&mut self, reply: &Reply) -> Option<()> {
        let body = &*reply.body;
        match reply.command {
            Command::Buckets => self.take_buckets(reply),
            Command::Secrets => reply.items("SecretList").iter().for_each(|it| _ = self.take_secret(it, reply)),
            Command::Secret => self.take_secret(body, reply)?,
            Command::Keys => {
                reply
                    .items("Keys")
                    .iter()
                    .filter_map(|it| text(it, "/KeyArn"))
                    .for_each(|it| _ = self.entry(it, reply));
            }
            Command::Aliases => self.take_aliases(reply),
            _ => {}
        }
        let resource = self.entry(&self.arn(reply)?, reply);
        match reply.command {
            Command::BucketPolicy | Command::SecretPolicy | Command::KeyPolicy => take_policy(resource, reply),
            Command::BucketLocation => {
                let region = text(body, "/LocationConstraint").unwrap_or("us-east-1");
                resource.region = Some(if region == "EU" { "eu-west-1" } else { region }.into());
            }
            Command::Key => resource.is_aws_managed = text(body, "/KeyMetadata/KeyManager") == Some("AWS"),
            // Tags on a page that was not read may be the ones that a condition asks for.
            Command::KeyTags if !has_more(body) => resource.tags = Some(tags(body, ["/TagKey", "/TagValue"])),
            _ => {}
        }
        Some(())
    }

    fn take_buckets(&mut self, reply: &Reply) {
        for bucket in reply.items("Buckets") {
            let Some(name) = text(bucket, "/Name") else { continue };
            let resource = self.entry(&self.bucket_arn(name), reply);
            resource.region = text(bucket, "/BucketRegion").map(str::to_owned).or(resource.region.take());
            if let Some(account) = reply.about() {
                resource.owner = Owner::Account(account.into());
            }
        }
        let is_whole = !has_more(&reply.body) && text(&reply.body, "/Prefix").is_none();
        self.surroundings.with_all_buckets.extend(reply.about().filter(|_| is_whole).map(str::to_owned));
    }

    fn take_secret(&mut self, secret: &Value, reply: &Reply) -> Option<()> {
        self.entry(text(secret, "/ARN")?, reply).tags = Some(tags(secret, ["/Key", "/Value"]));
        Some(())
    }

    fn take_aliases(&mut self, reply: &Reply) {
        if let Some(arn) = self.arn(reply) {
            self.entry(&arn, reply).aliases.get_or_insert_default();
        }
        for (arn, key) in reply.items("Aliases").iter().filter_map(alias) {
            let (resource, name) = (self.entry(&key, reply), arn.splitn(6, ':').last().unwrap_or(arn).to_owned());
            resource.is_aws_managed |= name.starts_with("alias/aws/");
            let names = resource.aliases.get_or_insert_default();
            if !names.contains(&name) {
                names.push(name);
            }
        }
    }

    fn take_encryption(&mut self, reply: &Reply) -> Option<()> {
        let secrets =
            reply.items("SecretList").iter().chain((reply.command == Command::Secret).then_some(&*reply.body));
        for (arn, secret) in secrets.filter_map(|it| Some((text(it, "/ARN")?, it))) {
            self.encrypt(arn, text(secret, "/KmsKeyId"), reply);
        }
        let (rules, arn) = (items(reply.body.get("ServerSideEncryptionConfiguration")?, "Rules"), self.arn(reply)?);
        let default = rules.iter().find_map(|rule| rule.get("ApplyServerSideEncryptionByDefault"));
        match default.filter(|it| text(it, "/SSEAlgorithm").is_some_and(|it| it.starts_with("aws:kms"))) {
            Some(default) => self.encrypt(&arn, text(default, "/KMSMasterKeyID"), reply),
            None => self.entry(&arn, reply).encryption = Encryption::Plain,
        }
        Some(())
    }

    /// A key is given by its ID, its alias, or the ARN of either. With none, the service uses the one that AWS manages.
    fn encrypt(&mut self, arn: &str, key: Option<&str>, reply: &Reply) {
        let resource = self.entry(arn, reply);
        let account = if let Owner::Account(account) = &resource.owner { account.clone() } else { "*".into() };
        let region = resource.region.clone().unwrap_or_else(|| "*".into());
        let start = format!("arn:{}:kms:{region}:{account}", self.partition);
        let key = key.filter(|it| !it.contains("alias/aws/")).map(|key| {
            let named = match key {
                _ if key.starts_with("arn:") => key.to_owned(),
                _ if key.starts_with("alias/") => format!("{start}:{key}"),
                _ => self.keys.get(key).and_then(only).cloned().unwrap_or_else(|| format!("{start}:key/{key}")),
            };
            self.aliases.get(named.as_str()).cloned().unwrap_or(named)
        });
        let key = key.filter(|key| self.surroundings.resources.get(key).is_none_or(|it| !it.is_aws_managed));
        self.entry(arn, reply).encryption = key.map_or(Encryption::AwsManagedKey, Encryption::Key);
    }

    /// Takes a policy whose subject is not known. It may belong to any resource whose policy was not read, so each of
    /// those gets an unknown policy.
    fn take_stray(&mut self, reply: &Reply) {
        let (any, service) = match reply.command {
            Command::BucketPolicy => (ANY_BUCKET, "s3"),
            Command::KeyPolicy => (ANY_KEY, "kms"),
            _ => return,
        };
        if self.surroundings.resources.contains_key(any) {
            return;
        }
        self.entry(any, reply);
        let name = format!("the {} in {}", reply.command.what(), reply.location.file);
        let open = self.surroundings.resources.values_mut().filter(|it| matches!(it.policy, ResourcePolicy::Unread));
        for resource in open.filter(|it| it.service() == service) {
            resource.policy = ResourcePolicy::Is(NamedPolicy { name: name.clone(), document: None });
        }
    }

    /// Works out Block Public Access for each bucket. It applies if either the bucket or its account turns it on.
    fn block_public_access(&mut self, replies: &[Reply]) {
        let mut blocks: HashMap<Option<&Subject>, bool> = HashMap::new();
        for reply in replies.iter().filter(|it| it.command == Command::PublicAccessBlock) {
            let value = text(&reply.body, "/PublicAccessBlockConfiguration/RestrictPublicBuckets");
            let restricts = value.is_some_and(|it| it.eq_ignore_ascii_case("true"));
            let entry = blocks.entry(reply.subject.as_ref()).or_default();
            *entry = restricts || (*entry && reply.subject.is_none());
        }
        let restricts = |subject: Option<&Subject>| blocks.get(&subject) == Some(&true);
        let of_some_account = blocks.iter().any(|(subject, it)| *it && matches!(subject, Some(Subject::Account(_))));
        let Surroundings { resources, accounts, with_all_buckets, .. } = &mut *self.surroundings;
        // As in an evaluation, a bucket that no list names is taken to be that of the one account that was read.
        let usual_owner = only(&*accounts).filter(|it| !with_all_buckets.contains(*it));
        for bucket in resources.values_mut().filter(|it| it.service() == "s3") {
            let name = bucket.arn.rsplit(':').next().unwrap_or_default();
            let owner = if let Owner::Account(account) = &bucket.owner { Some(account) } else { usual_owner };
            let by_account = match owner {
                Some(account) => restricts(Some(&Subject::Account(account.clone()))).into(),
                None => Answer::from(of_some_account).and(Answer::Unknown),
            };
            let by_stray = Answer::from(restricts(None)).and(Answer::Unknown);
            bucket.restricts_public =
                Answer::any([restricts(Some(&Subject::Bucket(name.into()))).into(), by_account, by_stray]);
        }
    }
}

fn take_policy(resource: &mut Resource, reply: &Reply) {
    let own_name = resource.arn.rsplit([':', '/']).next().unwrap_or_default();
    let name = match reply.command {
        Command::SecretPolicy => format!("the policy of secret {}", text(&reply.body, "/Name").unwrap_or(own_name)),
        command => format!("the {} of {own_name}", command.what()),
    };
    resource.location = reply.location.clone();
    resource.policy = match reply.command.policy(&reply.body) {
        Some(_) => ResourcePolicy::Is(NamedPolicy { name, document: reply.document.clone() }),
        None => ResourcePolicy::Absent,
    };
    if resource.is_key() && resource.owner == Owner::Unknown {
        // Only a key's own account can change its policy.
        let admins =
            resource.statements().filter(|it| it.effect == Effect::Allow && it.covers_action("kms:PutKeyPolicy"));
        let names = admins.flat_map(|it| &it.principals).flat_map(|it| &it.items);
        let account = only(names.filter_map(|(_, name)| account_in(name))).map(str::to_owned);
        resource.owner = account.map_or(Owner::Unknown, Owner::Account);
    }
}

/// The partition that the principals, or else the replies, are of.
pub(super) fn partition<'a>(principals: impl Iterator<Item = &'a String>, replies: &'a [Reply]) -> &'a str {
    let named = replies.iter().flat_map(|it| it.document.iter().flat_map(|it| resources(it)).chain(it.about()));
    let mut partitions = principals.map(String::as_str).chain(named).filter_map(|it| it.split(':').nth(1));
    partitions.find(|it| it.starts_with("aws") && !it.contains('*')).unwrap_or("aws")
}

fn tags(holder: &Value, [key, value]: [&str; 2]) -> BTreeMap<String, String> {
    let tag = |tag| Some((text(tag, key)?.to_owned(), text(tag, value).unwrap_or_default().to_owned()));
    items(holder, "Tags").iter().filter_map(tag).collect()
}
