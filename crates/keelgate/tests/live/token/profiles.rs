//! The shared files: their syntax, and which of a profile's credentials win.

use keelgate_lab::{AwsKey, aws_program, clean_command, presigned_url, run};
use serde_json::json;

use super::{ADMIN, ANN, Laptop, refused, session};

const BOB: &str = "arn:aws:iam::111122223333:user/bob";
const PROCESS: &str = "credential_process = cat keys.json";
const LEFTOVER: &str = "sso_start_url = https://example.com/start\nsso_region = eu-west-1";

fn keys(key: &AwsKey) -> String {
    format!("aws_access_key_id = {}\naws_secret_access_key = {}\n", key.id, key.secret)
}

/// A laptop on which [`PROCESS`] answers with Bob's key.
fn with_bob() -> (Laptop, AwsKey) {
    let laptop = Laptop::new();
    let bob = laptop.sts.key(BOB);
    let answer = json!({"Version": 1, "AccessKeyId": bob.id, "SecretAccessKey": bob.secret});
    laptop.home.write("keys.json", answer.to_string());
    (laptop, bob)
}

#[test]
fn the_caller_is_the_one_that_the_aws_cli_picks() {
    let (laptop, bob) = with_bob();
    let (ann, bob) = (keys(&laptop.key), keys(&bob));
    let indented = format!("  {}", ann.replace(" =", ":").replace('\n', "\n  "));
    let cases = [
        ("process", PROCESS.to_owned(), &*ann, ANN),
        ("leftover", LEFTOVER.to_owned(), &ann, ANN),
        ("config-keys", format!("{ann}{PROCESS}"), "", BOB),
        ("both-keys", format!("{bob}aws_session_token = stale"), &ann, ANN),
        ("my dev", "  s3 =\n    max_queue_size = 5\n  # Nested.\n  output: json".to_owned(), &indented, ANN),
    ];
    let config = cases.iter().map(|(name, text, ..)| format!("[profile '{name}']\n{text}\n"));
    laptop.profiles(&config.collect::<String>());
    let credentials = cases.iter().map(|(name, _, text, _)| format!("[{name}]\n{text}\n"));
    laptop.home.write(".aws/credentials", credentials.collect::<String>());
    for (name, _, _, expected) in cases {
        let flags = ["--region", "eu-west-1", "--profile", name];
        assert_eq!(laptop.caller(laptop.bare("token -i prod").args(flags)), expected, "{name}");
        let mut real = clean_command(aws_program("aws"), laptop.home.root());
        // It only signs, and any call would end at this proxy.
        real.env("HTTPS_PROXY", laptop.sts.origin()).args(["eks", "get-token", "--cluster-name", "prod"]);
        assert_eq!(laptop.caller(real.args(flags)), expected, "the AWS CLI with {name}");
    }
}

#[test]
fn a_source_profile_is_ranked_alike() {
    let (laptop, bob) = with_bob();
    laptop.sts.role(ADMIN, &[]);
    laptop.profiles(&format!(
        "[default]\nrole_arn = {ADMIN}\nsource_profile = a b\n[profile \"a b\"]\nKEYS\n{PROCESS}\n"
    ));
    for (file, signer) in [(String::new(), &bob.id), (format!("[a b]\n{}", keys(&laptop.key)), &laptop.key.id)] {
        laptop.home.write(".aws/credentials", file);
        assert_eq!(laptop.caller(&mut laptop.bare("token -i prod")), session("admin", "keelgate"));
        let call = laptop.sts.calls().into_iter().rfind(|call| call.action == "AssumeRole").unwrap();
        assert_eq!(call.key.as_ref(), Some(signer));
    }
}

#[test]
fn keys_never_stand_in_for_sso() {
    let laptop = Laptop::new();
    laptop.home.write(".aws/credentials", format!("[default]\n{}", keys(&laptop.key)));
    for (role, reason) in [("sso_role_name = Dev", "aws sso login"), ("", "needs sso_account_id, sso_role_name")] {
        laptop.profiles(&format!("[default]\n{LEFTOVER}\nsso_account_id = 012345678901\n{role}\n"));
        refused(&mut laptop.bare("token -i prod"), 2, reason);
    }
}

#[test]
fn settings_in_any_syntax_reach_the_sdk() {
    let laptop = Laptop::new();
    laptop.sts.role(ADMIN, &[]);
    laptop.profiles("[default] ; mine\n\tRegion: us-west-2 # near\n\tuse_fips_endpoint: true\n");
    let token = run(&mut laptop.ann("token -i prod --token-only")).success();
    assert!(presigned_url(&token).starts_with("https://sts-fips.us-west-2."));

    let origin = laptop.sts.origin();
    laptop.profiles(&format!("[default]\n services: a b\n[services 'a b']\n sts =\n  endpoint_url = {origin}\n"));
    let mut command = laptop.ann(&format!("token -i prod -r {ADMIN}"));
    // A call that missed the endpoint would end at this proxy.
    command.env_remove("AWS_ENDPOINT_URL_STS").env("HTTPS_PROXY", origin);
    assert_eq!(laptop.caller(&mut command), session("admin", "keelgate"));
}

#[test]
fn only_https_needs_the_systems_root_certificates() {
    let laptop = Laptop::new();
    laptop.sts.role(ADMIN, &[]);
    let mut command = laptop.ann(&format!("token -i prod -r {ADMIN}"));
    command.env("SSL_CERT_FILE", laptop.home.write("no-roots.pem", ""));
    command.env("AWS_ENDPOINT_URL_STS", laptop.sts.origin().replace("http:", "https:"));
    refused(&mut command, 2, "the system has no root certificates");
    command.env("AWS_ENDPOINT_URL_STS", laptop.sts.origin());
    assert_eq!(laptop.caller(&mut command), session("admin", "keelgate"));
}

#[test]
fn a_syntax_error_names_the_file_and_line_and_quotes_nothing() {
    let laptop = Laptop::new();
    for text in ["[default]\nhunter2\n", "\na = hunter2\n", "\n[hunter2\n", "[default]\n= hunter2\n"] {
        laptop.profiles(text);
        let said = refused(&mut laptop.bare("token -i prod"), 2, ".aws/config").stderr;
        assert!(said.contains("line 2 ") && !said.contains("hunter2"), "{said}");
    }
}
