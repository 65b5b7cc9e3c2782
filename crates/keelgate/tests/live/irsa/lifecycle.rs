//! Create, change, drift, prune and destroy.

use keelgate_lab::{Moto, assert_as_recorded, run};
use serde_json::{Value, json};

use super::probe::{APPLY, DESTROY, PLAN, PRUNE, assert_has, policy};
use super::proxy::{Fate, Proxy};
use super::rig::{ROLE_ANNOTATION, Rig};

#[test]
fn a_set_is_created_changed_pruned_and_destroyed() {
    let rig = Rig::new("life");
    let proxy = Proxy::start(rig.moto(), |_, _| Fate::Pass);
    rig.write_set("tenants: [{name: a}, {name: ab}]");
    let plan = rig.irsa_via(&proxy, PLAN, 1);
    let parts =
        ["+ OIDC provider", "(tenant ab)", "+ Allow s3:GetObject on arn:aws:s3:::logs/tenant=a/*", "5 to create"];
    assert_has(&plan.stdout, &parts);
    assert_has(&plan.stdout, &["by Federated <provider> if <issuer>:aud StringEquals sts.amazonaws.com and"]);
    assert_has(&plan.stderr, &["ANOTHER CLUSTER", &rig.issuer()]);
    assert_has(&rig.irsa_via(&proxy, "apply -f set.yaml", 2).stderr, &["no terminal", "--yes"]);
    assert!(proxy.writes().is_empty() && rig.account("a").is_null());

    let applied = rig.irsa(&format!("{APPLY} -o json"), 0);
    assert_has(&applied.stderr, &["[5/5]"]);
    let outputs = json!({
        "oidcUrl": format!("https://{}", rig.issuer()),
        "oidcProviderArn": rig.provider_arn(),
        "roleArn.a": rig.annotation("a").unwrap(),
        "roleArn.ab": rig.annotation("ab").unwrap(),
    });
    assert_eq!(serde_json::from_str::<Value>(&applied.stdout).unwrap(), outputs);
    for printed in [applied.stdout, rig.irsa(&format!("{PLAN} -o json"), 0).stdout] {
        assert_as_recorded("irsa-plan", &serde_json::from_str(&printed).unwrap(), &[]);
    }
    let (a, ab) = (rig.role_of("a"), rig.role_of("ab"));
    assert_has(&rig.on_role(&a, "GetRole", &[]), &[&rig.annotation("a").unwrap(), "tenant/a<"]);

    let before = proxy.calls().len();
    assert_eq!(rig.irsa_via(&proxy, "apply -f set.yaml", 0).stdout, "No changes.\n");
    assert_eq!(proxy.calls().len() - before, 2 + 2 * 4, "a list, the provider, and four calls a role");

    rig.write_set("tenants: [{name: a, s3: [{bucket: more, prefix: a/, access: Write}]}]");
    let changed = rig.irsa_via(&proxy, APPLY, 0).stdout;
    assert_has(&changed, &["+ Allow s3:PutObject on arn:aws:s3:::more/a/*", "--prune", "service account life/ab", &ab]);
    assert_eq!(proxy.writes(), ["PutRolePolicy"]);
    assert_eq!(rig.annotation("a").unwrap(), outputs["roleArn.a"], "a tenant that gains a prefix keeps its ARN");
    assert_has(&rig.irsa(PLAN, 0).stdout, &["Left over", "No changes."]);
    assert_has(&rig.irsa(&format!("{PLAN} --prune"), 1).stdout, &[&format!("- role {ab} (tenant ab)"), "2 to delete"]);
    assert!(rig.has_role(&ab));

    rig.irsa(PRUNE, 0);
    assert!(!rig.has_role(&ab) && rig.account("ab").is_null() && rig.has_role(&a));
    rig.irsa("destroy -f set.yaml", 2);
    rig.irsa(DESTROY, 0);
    assert!(!rig.has_role(&a) && rig.account("a").is_null());
    assert_eq!(rig.irsa(DESTROY, 0).stdout, "No changes.\n");
    rig.moto().iam("GetOpenIDConnectProvider", &[("OpenIDConnectProviderArn", &rig.provider_arn())]);
    assert_eq!(rig.cluster().admin().get("/api/v1/namespaces/life")["status"]["phase"], "Active");
}

#[test]
fn each_kind_of_drift_is_shown_and_mended() {
    let rig = Rig::new("drift");
    let (wanted, other) = (rig.managed_policy("wanted", "Allow", "sqs:*"), rig.managed_policy("other", "Allow", "*"));
    let tenants: Vec<String> = (0..14).map(|number| format!("{{name: t{number}}}")).collect();
    rig.write_set(&format!(
        "  managedPolicies: ['{wanted}']\n  permissionsBoundary: {wanted}\n  tags: {{Team: data}}\ntenants: [{}]",
        tenants.join(", ")
    ));
    rig.irsa(APPLY, 0);
    let everything = policy("Allow", "s3:*");
    let anyone = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"AWS":"*"},"Action":"sts:AssumeRole"}]}"#;
    let tag = |key, value| vec![("Tags.member.1.Key", key), ("Tags.member.1.Value", value)];
    let drifts = [
        ("UpdateAssumeRolePolicy", vec![("PolicyDocument", anyone)], "- Allow sts:AssumeRole by AWS *".to_owned()),
        (
            "PutRolePolicy",
            vec![("PolicyName", "keelgate"), ("PolicyDocument", &everything)],
            "- Allow s3:* on *".into(),
        ),
        ("DeleteRolePolicy", vec![("PolicyName", "keelgate")], "+ inline policy keelgate".into()),
        ("PutRolePolicy", vec![("PolicyName", "more"), ("PolicyDocument", &everything)], "- inline policy more".into()),
        ("AttachRolePolicy", vec![("PolicyArn", &other)], format!("- managed policy {other}")),
        ("DetachRolePolicy", vec![("PolicyArn", &wanted)], format!("+ managed policy {wanted}")),
        (
            "PutRolePermissionsBoundary",
            vec![("PermissionsBoundary", &other)],
            format!("- permissions boundary {other}"),
        ),
        ("DeleteRolePermissionsBoundary", vec![], format!("+ permissions boundary {wanted}")),
        ("TagRole", tag("Team", "web"), "~ tag Team=web -> data".into()),
        ("TagRole", tag("More", "x"), "- tag More=x".into()),
        ("UntagRole", vec![("TagKeys.member.1", "Team")], "+ tag Team=data".into()),
    ];
    for (number, (action, parameters, _)) in drifts.iter().enumerate() {
        rig.on_role(&rig.role_of(&format!("t{number}")), action, parameters);
    }
    let arns = ["t11", "t12"].map(|account| rig.annotation(account));
    rig.annotate("t11", "arn:aws:iam::123456789012:role/old\u{1b}[2J");
    rig.send("DELETE", "t12", &json!({}));
    let reworded = json!({"Version": "2012-10-17", "Statement": {
        "Sid": "ByHand",
        "Effect": "Allow",
        "Action": ["sts:AssumeRoleWithWebIdentity"],
        "Principal": {"Federated": [rig.provider_arn()]},
        "Condition": {"StringEquals": {
            format!("{}:sub", rig.issuer()): ["system:serviceaccount:drift:t13"],
            format!("{}:aud", rig.issuer()): ["sts.amazonaws.com"],
        }},
    }});
    rig.on_role(&rig.role_of("t13"), "UpdateAssumeRolePolicy", &[("PolicyDocument", &format!("{reworded:#}"))]);

    let plan = rig.irsa(PLAN, 1).stdout;
    for (number, (_, _, line)) in drifts.iter().enumerate() {
        let block = plan.split("\n\n").find(|block| block.contains(&format!("(tenant t{number})")));
        assert_has(block.unwrap_or_else(|| panic!("t{number}: {plan}")), &[line]);
    }
    assert_has(&plan, &["~ service account drift/t11", "+ service account drift/t12", "1 to create, 12 to change"]);
    assert!(!plan.contains("t13") && !plan.contains('\u{1b}'), "{plan}");
    rig.irsa(APPLY, 0);
    assert_eq!(rig.irsa(PLAN, 0).stdout, "No changes.\n");
    assert_eq!(["t11", "t12"].map(|account| rig.annotation(account)), arns);
    assert!(!rig.on_role(&rig.role_of("t3"), "ListRolePolicies", &[]).contains("more"));
}

#[test]
fn an_account_of_someone_else_gets_and_loses_the_annotation_alone() {
    let rig = Rig::new("theirs");
    for account in ["cni", "a", "kept"] {
        rig.create_account(account, json!({ROLE_ANNOTATION: "arn:aws:iam::123456789012:role/old", "note": "mine"}));
    }
    let spec = json!({"serviceAccountName": "cni", "containers": [{"name": "main", "image": "none"}]});
    let metadata = json!({"name": "cni-x7", "namespace": "theirs"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    rig.cluster().admin().create(&pod);
    let workload =
        |name| format!("{{name: {name}, serviceAccount: {{namespace: theirs, name: {name}, existing: true}}}}");
    rig.write_set(&format!("tenants: [{{name: a}}]\nworkloads: [{}, {}]", workload("cni"), workload("kept")));
    let applied = rig.irsa(APPLY, 0);
    assert_has(&applied.stdout, &["- eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/old", "cni: cni-x7"]);
    assert_has(&applied.stderr, &["theirs/a is there already"]);
    for account in ["cni", "a"] {
        let (metadata, arn) = (&rig.account(account)["metadata"], rig.annotation(account).unwrap());
        assert_eq!(metadata["annotations"], json!({ROLE_ANNOTATION: arn, "note": "mine"}));
        assert!(arn.contains(":role/keelgate/") && metadata["labels"].is_null());
    }

    rig.annotate("kept", "arn:aws:iam::123456789012:role/newer");
    assert_has(&rig.irsa(DESTROY, 0).stdout, &["cni-x7"]);
    for account in ["cni", "a"] {
        assert_eq!(rig.account(account)["metadata"]["annotations"], json!({"note": "mine"}));
    }
    assert_eq!(rig.annotation("kept").unwrap(), "arn:aws:iam::123456789012:role/newer");
}

#[test]
fn only_the_very_account_that_was_created_is_deleted() {
    let rig = Rig::new("moves");
    rig.write_set("tenants: [{name: a}, {name: b}]");
    rig.irsa(APPLY, 0);
    let (arn, mut copy) = (rig.annotation("a"), rig.account("a"));
    copy["metadata"]["name"] = json!("copy");
    copy["metadata"]["resourceVersion"].take();
    rig.cluster().admin().create(&copy);

    rig.write_set("tenants: [{name: a, serviceAccount: {name: moved}}, {name: b, serviceAccount: {existing: true}}]");
    assert_has(&rig.irsa(APPLY, 0).stdout, &["system:serviceaccount:moves:moved", "marks of ownership", "Left over"]);
    assert_eq!([rig.annotation("moved"), rig.annotation("a")], [arn.clone(), arn]);
    rig.write_set("tenants: [{name: a, serviceAccount: {name: moved}}]");
    rig.irsa(PRUNE, 0);
    assert!(rig.account("a").is_null() && rig.annotation("moved").is_some());
    for account in ["b", "copy"] {
        assert!(rig.account(account).is_object() && rig.annotation(account).is_none(), "{account}");
    }
}

#[test]
fn a_cluster_is_looked_up_in_its_region() {
    let rig = Rig::new("regions");
    rig.write_set("tenants: [{name: a}]");
    let given = rig.scratch.read("set.yaml");
    let cluster = given.lines().find(|line| line.starts_with("cluster:")).unwrap();
    let text = format!("kind: Namespace\napiVersion: v1\n---\n{}", given.replace(cluster, "cluster: {name: regions}"));
    let path = rig.scratch.write("set.yaml", text);
    assert_has(&rig.irsa(PLAN, 2).stderr, &["look up the EKS cluster \"regions\" in eu-west-1"]);
    let arns = [Moto::REGION, "us-west-2"].map(|region| {
        let issuer = rig.moto().create_cluster("regions", region);
        let mut command = rig.command(&format!("plan -f - -o json --region {region}"));
        let outputs: Value =
            serde_json::from_str(&run(command.stdin(std::fs::File::open(&path).unwrap())).stdout).unwrap();
        assert_eq!(outputs["oidcUrl"], issuer);
        outputs["roleArn.a"].as_str().unwrap().to_owned()
    });
    assert_ne!(arns[0].rsplit('/').next(), arns[1].rsplit('/').next());
    rig.irsa(APPLY, 0);
    assert_eq!(rig.annotation("a").as_ref(), Some(&arns[0]));
}

#[test]
fn apply_asks_at_a_terminal() {
    let rig = Rig::new("asks");
    rig.write_set("tenants: [{name: a}]");
    for (answer, code) in [("\n", 2), ("\u{4}", 2), ("yes\n", 0)] {
        assert!(rig.account("a").is_null());
        let typist = "import os, pty, subprocess, sys\nkeys, terminal = pty.openpty()\nos.write(keys, sys.argv[1].encode())\n\
                      sys.exit(subprocess.run(sys.argv[2:], stdin=terminal).returncode)";
        let mut command = keelgate_lab::clean_command(keelgate_lab::tools("python/bin/python"), rig.scratch.root());
        command.envs(rig.moto().env()).args(["-c", typist, answer, env!("CARGO_BIN_EXE_keelgate")]);
        let finished = run(command.args(["irsa", "apply", "-f", "set.yaml"]));
        assert_eq!(finished.code, Some(code), "{finished:?}");
        assert_has(&finished.stderr, &["Make 3 changes for asks in the account 123456789012?"]);
    }
    assert!(rig.annotation("a").is_some());
}
