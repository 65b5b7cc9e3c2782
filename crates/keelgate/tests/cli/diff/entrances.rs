//! Changes to who can log in, on the files that `init gateway` writes.

use super::{NOTHING, SECRETS, grant, on_secrets, reading};
use crate::Desk;

#[test]
fn a_wider_way_in_is_a_gain_and_one_that_is_gone_is_not() {
    let desk = Desk::new();
    let sso = "--oidc-issuer-url https://sso.example.com --oidc-client-id k --oidc-required-claim hd=example.com";
    desk.run(&format!("keelgate init gateway before {sso}")).success();
    for (file, old, new, gain) in [
        ("authn.yaml", "example.com\"}", "example.org\"}", Some("the issuer https://sso.example.com")),
        ("authn.yaml", "prefix: \"oidc:\"", "prefix: \"\"", Some("the issuer https://sso.example.com")),
        ("authn.yaml", "jwt:", "anonymous: {enabled: true}\njwt:", Some("anonymous access")),
        ("authn.yaml", "jwt:", "# A remark.\nanonymous: {enabled: false}\njwt:", None),
        ("config.yaml", "Identities: []", "Identities: ['eks:*']", Some("eks:* in allowSystemIdentities")),
        ("config.yaml", "authorization:\n  policyFiles: [policies]", "", Some("the Config's authorization")),
        ("config.yaml", "users-ca.crt", "other-ca.crt", Some("authentication.clientCAFile")),
        ("config.yaml", "clientCAFile: users-ca.crt", "", None),
        ("config.yaml", "8443", "443", None),
    ] {
        desk.run("rm -rf after && cp -R before after").success();
        let text = desk.0.read(&format!("before/{file}"));
        assert!(text.contains(old), "{old}:\n{text}");
        desk.0.write(&format!("after/{file}"), text.replace(old, new));
        let finished = desk.run("keelgate diff before after");
        assert_eq!(finished.code, Some(i32::from(gain.is_some())), "{new}: {finished:?}");
        assert!(gain.is_none_or(|gain| finished.stdout.contains(gain)), "{new}: {finished:?}");
    }
}

#[test]
fn a_reserved_name_that_the_gateway_lets_in_gains_what_a_deny_no_longer_stops() {
    let desk = Desk::new();
    let config = |listed: &str| {
        format!("---\n{{apiVersion: keelgate/v1, kind: Config, gateway: {{allowSystemIdentities: [{listed}]}}}}\n")
    };
    let denied = |matched: &str| on_secrets(&[("Deny", matched, "")]);
    let (masters, others) = (denied("groups: ['system:masters']"), denied("groups: [others]"));
    for listed in ["'system:masters'", "'system:m*'"] {
        assert_eq!(desk.diff(&config(listed), &masters, &others).gained(), reading(&["system:masters"], "no yes"));
    }
    let listed = config("'system:masters'");
    assert_eq!(desk.diff(&listed, &others, &masters).gained(), NOTHING);
    assert!(desk.diff(&listed, &masters, &masters).is_empty());
    assert_eq!(desk.diff(&config("'eks:*'"), &masters, &others).gained(), NOTHING);
    let gained = desk.diff(&listed, &denied("users: [root]"), &others).gained();
    assert_eq!(gained, reading(&["system:masters with root"], "no yes"));

    let shared = config("'eks:*'") + &grant("r", "", "Group eks:admins", SECRETS);
    let gained = desk.diff(&shared, &denied("groups: ['eks:admins']"), &others).gained();
    assert_eq!(gained, reading(&["eks:admins"], "no yes"));
}
