//! Changes to who can log in, on the files that `init gateway` writes.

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
