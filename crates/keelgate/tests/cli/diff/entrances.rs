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
    // A Deny on reading stops every verb that would show a Secret.
    let all_reading = |who: &str| [format!("{who}: get, list, watch on secrets cluster-wide: no yes")];
    for listed in ["'system:masters'", "'system:m*'"] {
        assert_eq!(desk.diff(&config(listed), &masters, &others).gained(), all_reading("system:masters"));
    }
    let listed = config("'system:masters'");
    assert_eq!(desk.diff(&listed, &others, &masters).gained(), NOTHING);
    assert!(desk.diff(&listed, &masters, &masters).is_empty());
    assert_eq!(desk.diff(&config("'eks:*'"), &masters, &others).gained(), NOTHING);
    let gained = desk.diff(&listed, &denied("users: [root]"), &others).gained();
    assert_eq!(gained, all_reading("system:masters with root"));

    let shared = config("'eks:*'") + &grant("r", "", "Group eks:admins", SECRETS);
    let gained = desk.diff(&shared, &denied("groups: ['eks:admins']"), &others).gained();
    assert_eq!(gained, reading(&["eks:admins"], "no yes"));
}

#[test]
fn a_wider_way_in_is_a_gain_in_the_values_of_the_chart_too() {
    let desk = Desk::new();
    let chart = crate::repository().join("deploy/helm/keelgate");
    desk.run(&format!("mkdir before && cp -R '{}' before/chart", chart.display())).success();
    let values = "image: {repository: example.com/keelgate}\ntls: {secretName: tls}\nallowSystemIdentities: [aks-support]\n\
                  audit: true\nauthentication:\n  clientCA: first\n  awsIam: {clusterID: one}\n  config:\n    \
                  apiVersion: apiserver.config.k8s.io/v1\n    kind: AuthenticationConfiguration\n    \
                  jwt: [{issuer: {url: 'https://sso.example.com', audiences: [k]}}]\n";
    let head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: gate, namespace: gate}\n\
                         spec:\n  chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}\n  \
                         values:\n";
    let release = values.lines().fold(head.to_owned(), |text, line| format!("{text}    {line}\n"));
    desk.0.write("before/release.yaml", &release);
    for (old, new, gain) in [
        ("[aks-support]", "['system:masters']", Some("system:masters in allowSystemIdentities")),
        ("[aks-support]", "[]", None),
        ("audiences: [k]", "audiences: [other]", Some("the issuer https://sso.example.com")),
        ("clientCA: first", "clientCA: second", Some("the gateway's users-ca.crt")),
        ("clusterID: one", "clusterID: two", Some("the gateway's aws-iam.yaml")),
        ("audit: true", "audit: false", None),
    ] {
        desk.run("rm -rf after && cp -R before after").success();
        desk.0.write("after/release.yaml", release.replace(old, new));
        let finished = desk.run("keelgate diff before after");
        assert_eq!(finished.code, Some(i32::from(gain.is_some())), "{new}: {finished:?}");
        assert!(gain.is_none_or(|gain| finished.stdout.contains(gain)), "{new}: {finished:?}");
    }
}
