//! Finding the TenantSet, which comes before any call.

use crate::Desk;

#[test]
fn the_set_is_found_among_other_documents() {
    let desk = Desk::new();
    let example = desk.0.read("examples/tenants.yaml");
    let text = format!("\u{feff}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: a}}}}\n---\n{example}---\n");
    desk.0.write("sets/one.yaml", text.replace('\n', "\r\n"));
    for line in ["-f sets/one.yaml", "-f - < sets/one.yaml", "-f sets"] {
        assert!(desk.run(&format!("keelgate irsa export {line}")).success().contains("storage-acme-"), "{line}");
    }
    desk.0.write("sets/two.yaml", example.replace("storage", "billing"));
    assert!(desk.run("keelgate irsa export -f sets --set billing").success().contains("billing-acme-"));
    for (line, words) in [
        ("-f sets", "several TenantSets: storage (sets/one.yaml:4), billing (sets/two.yaml:1)"),
        ("-f sets --set other", "no TenantSet is named other"),
        ("-f examples/platform", "there is no TenantSet here"),
        ("-f - < /dev/null", "<stdin>: there is no TenantSet here"),
    ] {
        let refusal = desk.refusal(&format!("keelgate irsa apply {line}"));
        assert!(refusal.contains(words), "{line}: {refusal}");
    }
}

#[test]
fn a_flawed_set_is_refused_before_any_call() {
    let desk = Desk::new();
    let example = desk.0.read("examples/tenants.yaml");
    let in_eks = "apiVersion: keelgate/v1\nkind: TenantSet\nmetadata: {name: a}\ncluster: {name: a, region: us-west-2}";
    for (text, words) in [
        (example.replace("keelgate/v1", "keelgate/v2"), "known version"),
        (example.replace("name: acme", "name: 'a*'"), "would act as a wildcard"),
        (format!("{example}  permissionsBoundary:\n"), "permissionsBoundary has no value"),
        (in_eks.to_owned(), "the cluster is in \"us-west-2\""),
    ] {
        desk.0.write("set.yaml", text);
        let refusal =
            desk.refusal("AWS_ENDPOINT_URL=http://127.0.0.1:1 keelgate irsa plan -f set.yaml --region eu-west-1");
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn analysis_sees_a_sets_associations() {
    let desk = Desk::new();
    let set = |cluster: &str, tenants: &str| {
        format!(
            "apiVersion: keelgate/v1\nkind: TenantSet\nmetadata: {{name: s}}\ncluster: {{{cluster}}}\ntemplate:\n  \
             identity: PodIdentity\n  serviceAccount: {{namespace: '{{tenant}}', name: app}}\n  \
             s3: [{{bucket: logs, prefix: '{{tenant}}/', access: ReadWrite}}]\ntenants: [{tenants}]"
        )
    };
    let given = "name: prod, issuer: 'https://oidc.eks.eu-west-1.amazonaws.com/id/A', accountId: '111122223333'";
    for cluster in ["name: prod", given] {
        desk.0.write("old.yaml", set(cluster, "{name: a}, {name: b}"));
        let reach = |from: &str| desk.run(&format!("keelgate reach --to s3://logs/a/ --from {from} -f old.yaml"));
        let own = reach("serviceaccount:a/app");
        assert!(own.code == Some(0) && own.stdout.contains("Pod Identity"), "{own:?}");
        assert_eq!(reach("serviceaccount:b/app").code, Some(1));
        let linted = desk.run("keelgate lint -f old.yaml");
        assert_eq!(linted.code, Some(0), "{linted:?}");

        let wide = "{name: a}, {name: b, statements: [{Effect: Allow, Action: 's3:GetObject', Resource: '*'}]}";
        desk.0.write("new.yaml", set(cluster, wide));
        let gained = desk.run("keelgate diff old.yaml new.yaml");
        assert!(gained.code == Some(1) && gained.stdout.contains("b/app"), "{gained:?}");
        let linted = desk.run("keelgate lint -f new.yaml");
        assert!(linted.code == Some(1) && linted.stdout.contains("s3://logs/a/"), "{linted:?}");
    }
}

#[test]
fn a_cluster_config_is_translated_without_any_call() {
    let desk = Desk::new();
    let config = r#"
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: prod, region: eu-west-1, tags: {cost: "007"}}
iam:
  withOIDC: true
  serviceAccounts:
  - metadata: {name: web}
    roleName: web
    attachPolicy:
      Version: 2012-10-17
      Statement: [{Effect: Allow, Action: "s3:GetObject", Resource: "arn:aws:s3:::logs/*"}]
  - {metadata: {name: dns}, wellKnownPolicies: {externalDNS: true}}
  - metadata: {name: stack}
    attachPolicy: {Statement: [{Effect: Allow, Action: "s3:*", Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::b"}}]}
  podIdentityAssociations:
  - {namespace: "no", serviceAccountName: job, permissionPolicyARNs: ["arn:aws:iam::aws:policy/AmazonSQSFullAccess"]}
addons: [{name: vpc-cni, attachPolicyARNs: ["arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"]}, {name: coredns}]
"#;
    desk.0.write("cluster.yaml", format!("\u{feff}{}", config.replace('\n', "\r\n")));
    let imported = desk.run("AWS_ENDPOINT_URL=http://127.0.0.1:1 keelgate irsa import -f cluster.yaml --offline");
    assert_eq!(imported.code, Some(1), "{imported:?}");
    for words in [
        "default/dns: it has wellKnownPolicies",
        "default/stack: a TenantSet cannot",
        "add-on vpc-cni",
        "identity: PodIdentity",
    ] {
        assert!(imported.stdout.contains(words), "no {words} in {imported:?}");
    }
    assert!(imported.stderr.contains("imported 2 service accounts, and left out 3"), "{imported:?}");
    desk.0.write("set.yaml", imported.stdout);
    desk.run("keelgate reach --to s3://logs/x --from serviceaccount:default/web -f set.yaml").success();
    assert!(desk.refusal("keelgate irsa import -f set.yaml --offline").contains("0 ClusterConfigs"));
}
