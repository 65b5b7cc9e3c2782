//! `keelgate login`

use std::io::IsTerminal;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::builder::NonEmptyStringValueParser;
use keelgate_cluster::edit::Entries;
use keelgate_cluster::{ClusterChoice, ClusterError, Settings};
use keelgate_document::printable;
use keelgate_sso::{Advertised, server_name};
use serde_json::json;

use super::client::ClientArguments;
use super::context::{Context, Plugin};
use crate::commands::kubeconfig::{self, certificates_only, object, own_command};
use crate::commands::token::EXEC_V1;
use crate::error::Error;
use crate::output::{self, Exit, Format};
use crate::runtime::block_on;

/// Log in to a gateway or a cluster with single sign-on, and set kubectl up for it
#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 logged in, 1 the server refuses the token, 2 error.\n\n\
    Examples:\n  keelgate login https://gateway.example.com\n  \
    keelgate login https://api.example.com --oidc-issuer-url https://sso.example.com --oidc-client-id kubernetes")]
pub(crate) struct Arguments {
    /// The gateway, which tells its issuer and client, or an API server
    url: String,

    /// A PEM file with the API server's CA, which is copied in [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,

    /// The name of the cluster, user and context [default: the server's host]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    alias: Option<String>,

    /// The context's namespace
    #[arg(short, long)]
    namespace: Option<String>,

    /// Merge into this file [default: KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Leave current-context as it is
    #[arg(long)]
    keep_context: bool,

    #[command(flatten)]
    client: ClientArguments,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Exit, Error> {
    let url = if arguments.url.contains("://") { arguments.url.clone() } else { format!("https://{}", arguments.url) };
    let server = server_name(&url).map_err(Error::command)?;
    let pem = arguments.authority()?;
    let (name, known, earlier) = arguments.earlier(&server).unwrap_or_else(|| {
        let host = || server.trim_start_matches("https://").to_owned();
        (arguments.alias.clone().unwrap_or_else(host), None, ClientArguments::default())
    });
    let settings = match known.filter(|_| pem.is_none()) {
        Some(settings) => settings,
        None => Settings::of_server(&server, pem.as_deref().unwrap_or("").as_bytes()).map_err(ClusterError::from)?,
    };
    let client = with_advertised(arguments.client.clone(), &settings)?.or(earlier);
    if client.issuer.is_none() || client.client_id.is_none() {
        return Err(Error::Usage(format!(
            "{server} does not tell where to log in: give --oidc-issuer-url and --oidc-client-id, \
             or have the gateway's Config set gateway.login"
        )));
    }
    let login = client.login(&server)?;
    output::note(format_args!("issuer: {}", printable(&login.client().issuer)));
    output::note(format_args!("client: {}", printable(&login.client().id)));
    let peers = login.peers();
    for peer in &peers {
        output::warning(format_args!(
            "you use this client for {} too, so {server} could use your token there",
            printable(peer)
        ));
    }
    // An issuer that knows the browser asks nothing, so this is the only moment at which a person can stop.
    if !peers.is_empty() && std::io::stdin().is_terminal() && !agrees(&server) {
        return Err(Error::Usage("not logged in: give each cluster a client of its own".into()));
    }
    let token = block_on(login.start(&super::show))?.map_err(Error::command)?;

    let words = [vec!["token".to_owned(), format!("--server={server}")], client.words()].concat();
    let exec = json!({
        "apiVersion": EXEC_V1,
        "command": own_command(),
        "args": words,
        "interactiveMode": "IfAvailable",
        // So that `token` can refuse when kubectl has been pointed at another server.
        "provideClusterInfo": true,
    });
    let authority = pem.map(|pem| BASE64_STANDARD.encode(pem));
    let (own, namespace) = (Some(name.clone()), arguments.namespace.clone());
    let entries = Entries {
        name,
        cluster: object([("server", Some(server.clone())), ("certificate-authority-data", authority)]),
        user: json!({"exec": exec}),
        context: object([("cluster", own.clone()), ("user", own), ("namespace", namespace)]),
        make_current: !arguments.keep_context,
    };
    let file = arguments.kubeconfig.clone().map_or_else(|| entries.default_file(), Ok)?;
    entries.merge_into(&file, &kubeconfig::show)?;
    output::note(format_args!("wrote the context {:?} to {}", entries.name, output::shell_word(&file)));
    super::whoami::report(&server, &settings, &login, Ok(token), Format::Text)
}

fn agrees(server: &str) -> bool {
    output::note(format_args!("Do you trust {server} that far? [y/N]"));
    output::reads_yes()
}

/// Flags outrank what the gateway tells. With an issuer and a client among them, it is not asked.
fn with_advertised(mut client: ClientArguments, server: &Settings) -> Result<ClientArguments, Error> {
    if client.issuer.is_some() && client.client_id.is_some() {
        return Ok(client);
    }
    if client.secret.is_some() && client.issuer.is_none() {
        let message = "--oidc-client-secret needs --oidc-issuer-url, or the server could choose who gets the secret";
        return Err(Error::Usage(message.into()));
    }
    if let Some(Advertised { issuer, client_id, mut scopes }) = block_on(Advertised::by(server))?? {
        client.issuer.get_or_insert(issuer);
        client.client_id.get_or_insert(client_id);
        scopes.append(&mut client.scopes);
        client.scopes = scopes;
    }
    Ok(client)
}

impl Arguments {
    fn authority(&self) -> Result<Option<String>, Error> {
        let Some(file) = &self.certificate_authority else { return Ok(None) };
        certificates_only(keelgate_files::read_text(file)?, &file.display().to_string()).map(Some)
    }

    /// The context of an earlier login to this server, so that the URL is enough for the next.
    fn earlier(&self, server: &str) -> Option<(String, Option<Settings>, ClientArguments)> {
        let all = ClusterChoice { kubeconfig: self.kubeconfig.clone(), context: None };
        let current = all.names().map(|[_, context]| context);
        let names =
            self.alias.clone().map_or_else(|| current.into_iter().chain(all.contexts()).collect(), |it| vec![it]);
        names.into_iter().find_map(|name| {
            let choice = ClusterChoice { context: Some(name.clone()), ..all.clone() };
            // A context that was made by hand may name a cluster entry that the merge would not find.
            let is_whole = choice.names().is_some_and(|[cluster, _]| cluster == name);
            match Context::of(&choice).ok()?? {
                Context { settings, server: own, plugin: Plugin::Own { client, .. } } if own == server && is_whole => {
                    Some((name, Some(settings), client))
                }
                _ => None,
            }
        })
    }
}
