//! What the sections say.

use keelgate_lab::{Scratch, run};

use super::{ACME_LOGS, INTRUSION, Page, REMOTE_CHAIN, crowd};
use crate::support::cli::keelgate;
use crate::support::repository;

#[test]
fn the_graph_has_every_source_and_folds_the_controllers() {
    let page = Page::of("", &[]);
    page.go("paths", &[("target", ACME_LOGS)]);
    let sources = page.texts("#sources th .party");
    sources.iter().for_each(|source| page.assert_shows(".node title", source));
    assert!(!page.texts(".node title").concat().contains("kube-system"));
    assert_eq!(page.texts(".edge.on").len(), 6);
    page.assert_shows(".edge.on", "webidentity");
    page.assert_shows("#path h3", "saml-provider/staff");
    page.assert_shows("#path li:nth-child(4)", "by RoleBinding acme/deployers -> deployer");

    page.follow("#controllers");
    assert!(page.texts("#sources th .party").len() > sources.len());
    page.assert_shows(".node title", "kube-system");
    let overlapping = "[...document.querySelectorAll('.node rect')].map((it) => it.getBoundingClientRect())
        .filter((a, at, all) => all.slice(0, at).some((b) =>
            a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length";
    assert_eq!(page.evaluate(overlapping), 0);
    page.assert_quiet();
}

#[test]
fn a_cell_names_its_binding_or_its_deny() {
    let page = Page::of("", &[]);
    page.go("who-can", &[]);
    assert_eq!(page.texts("#holders tbody th"), ["Group system:masters"]);
    page.pick("globex");
    assert_eq!(page.texts("#holders tbody th"), ["Group system:masters", "Group support"]);
    assert_eq!(page.texts("#holders tbody tr:last-child td"), ["denied", "denied", "yes", "yes", "yes", "yes", "", ""]);
    page.click("#holders td .no");
    page.assert_shows("#cell", "get secrets in namespace globex");
    page.assert_shows("#cell", "denied by rule \"tenant-secrets\"");
    page.assert_shows("#cell", "despite RoleBinding globex/support -> edit");
    page.click("#holders tbody tr:last-child td .yes");
    page.assert_shows("#cell", "by RoleBinding globex/support -> edit");
    page.assert_shows("#cell .place", "cluster.yaml:");

    page.go("tenants", &[]);
    page.assert_shows("#tenants td", "s3://logs/audit/tenant=globex/");
    assert_eq!(page.texts("#tenants td > .badge"), ["isolated", "isolated"]);
    page.go("chain", &[]);
    page.assert_shows(".rule", "groups: support");
    page.go("coverage", &[]);
    page.assert_shows(".remarks", "KMS grants");
    page.assert_quiet();
}

#[test]
fn a_subject_has_its_paths_and_the_rights_of_its_implicit_groups() {
    let page = Page::of(
        &INTRUSION
            .replace("ServiceAccount, namespace: globex, name: app", "Group, name: 'system:serviceaccounts:globex'"),
        &[],
    );
    page.go("tenants", &[]);
    page.follow(".intrusion .party a");
    assert_eq!(page.texts("h2"), ["ServiceAccount globex/app"]);
    page.assert_shows("#reached th", ACME_LOGS);
    page.assert_shows(
        "#rights .grant",
        "RoleBinding acme/neighbour -> edit more.yaml:3through Group system:serviceaccounts:globex",
    );
    page.assert_shows("#rights .grant", "through Group system:authenticated");
    page.follow("#rights .via a");
    assert_eq!(page.texts("h2"), ["Group system:serviceaccounts:globex"]);

    page.go("findings", &[]);
    page.follow("#findings a[href^='#/subject']");
    page.assert_shows("h3", "Its rights in the cluster");
    page.assert_quiet();
}

#[test]
fn an_intrusion_and_an_unknown_step_stand_out() {
    let page = Page::of(&[INTRUSION, REMOTE_CHAIN].concat(), &[]);
    page.assert_shows(".tile.alarming", "1 of 2 tenants");
    page.go("tenants", &[]);
    assert_eq!(page.texts("#tenants td > .badge"), ["reached", "isolated"]);
    page.assert_shows(".intrusion", "Tenant globex, as ServiceAccount globex/app");
    page.follow(".intrusion summary");
    page.assert_shows(".intrusion li", "RoleBinding acme/neighbour");

    page.go("paths", &[("target", ACME_LOGS)]);
    page.assert_shows(".edge.unknown", "unknown");
    let dashes = |selector| {
        page.evaluate(&format!("getComputedStyle(document.querySelector('{selector} .line')).strokeDasharray"))
    };
    assert_eq!(dashes(".edge:not(.unknown)"), "none");
    assert_ne!(dashes(".edge.unknown"), "none");
    page.click(".node.unknown");
    page.assert_shows("#path .doubt", "opa");

    page.go("chain", &[]);
    assert_eq!(page.texts("h3 .kind"), ["Webhook", "RBAC"]);
    for fact in ["'deployers' in request.groups", "NoOpinion: the chain goes on", "2s"] {
        page.assert_shows("#entry-0 dd", fact);
    }
    page.assert_shows(".notice", "Policy support is never asked");
    page.assert_quiet();
}

#[test]
fn every_cut_is_stated_and_spares_those_with_cluster_wide_rights() {
    let page = Page::of(&crowd(3), &["--limit", "1"]);
    for (view, said) in
        [("paths", " targets. Leave out --limit"), ("who-can", " namespaces. "), ("tenants", "1 of 2 tenants")]
    {
        page.go(view, &[]);
        page.assert_shows(".notice", said);
    }
    page.go("who-can", &[("namespace", "acme")]);
    page.assert_shows(".notice", "subjects with other rights here");
    page.assert_shows("#holders th", "system:masters");
    page.go("who-can", &[("namespace", "globex")]);
    page.assert_shows(".empty", "no answer for that namespace");
    page.go("subject", &[("name", "ServiceAccount globex/app")]);
    page.assert_shows(".notice", "subjects’ rights");
    page.search("globex");
    page.assert_shows(".notice", "is not searched");
    page.assert_quiet();
}

#[test]
fn a_target_that_is_asked_for_is_never_cut_and_is_shown_first() {
    let page = Page::of("", &["--limit", "1", "--to", "s3://nobodys/", "--to", "cluster-admin", "--to", "secret:a/b"]);
    page.assert_shows("#changes .head", "s3://nobodys/");
    page.go("paths", &[]);
    assert_eq!(page.texts("#targets tbody th"), ["s3:GetObject on s3://nobodys/", "cluster-admin", "secret:a/b"]);
    page.follow("#targets tbody a");
    page.assert_shows(".empty", "Nobody");
    page.assert_quiet();
}

#[test]
fn what_was_not_read_is_never_shown_as_nobody() {
    let page = Page::of("", &["--to", "arn:aws:iam::444455556666:role/elsewhere"]);
    page.go("paths", &[]);
    assert_eq!(page.texts("#targets tbody tr:first-child td"), ["Role", "unknown"]);
    page.follow("#targets tbody a");
    page.assert_shows(".notice", "That is unknown: IAMRole arn:aws:iam::444455556666:role/elsewhere is not among");

    let scratch = Scratch::default();
    scratch.write("in/binding.yaml", INTRUSION.replace("name: app", "name: {{ .Values.name }}"));
    run(keelgate(&scratch)
        .args(["report", "--out", "report.html", "-f", "in", "-f"])
        .arg(repository("examples/reach")))
    .success();
    let page = Page::load(scratch.path("report.html"), scratch);
    page.assert_shows("#about .notice", "More may have access than this page shows");
    page.go("subject", &[("name", "ServiceAccount acme/default")]);
    page.assert_shows("#view .notice", "That is unknown");
    page.go("tenants", &[]);
    assert_eq!(page.texts("#tenants td > .badge"), ["unknown", "unknown"]);
}

#[test]
fn a_long_table_says_so_and_sorts_and_filters_all_of_its_rows() {
    let page = Page::of(&crowd(101), &[]);
    page.go("paths", &[("target", ACME_LOGS)]);
    page.assert_shows(".tally", "108 sources");
    page.assert_shows(".legend", "24 of 108 sources are drawn");
    page.assert_shows("#sources .more", "Showing 50 of 108");

    page.go("who-can", &[("namespace", "acme")]);
    page.click("#holders .all");
    page.assert_shows("#holders tbody th", "Group system:masters");
    assert_eq!(page.evaluate("document.querySelector('#holders .more').hidden"), true);
    page.click("#holders .filter");
    page.press("user-10");
    page.click("#holders .sort");
    assert_eq!(page.texts("#holders tbody bdi"), ["user-10", "user-100", "user-101"]);
    page.go("who-can", &[("namespace", "acme"), ("holders.sort", "-Subject"), ("holders.filter", "user-")]);
    assert_eq!(page.texts("#holders tbody bdi")[..4], ["user-101", "user-100", "user-99", "user-98"]);
    page.assert_shows("#holders .count", "101 of ");
    page.assert_quiet();
}

#[test]
fn a_tile_counts_the_list_that_it_leads_to_and_findings_are_grouped() {
    let admins = crowd(70)
        .replace("RoleBinding", "ClusterRoleBinding")
        .replace(", namespace: acme", "")
        .replace("edit", "cluster-admin");
    let page = Page::of(&[&admins, INTRUSION, &REMOTE_CHAIN.replace("NoOpinion", "Deny")].concat(), &[]);
    for (tile, count) in [(1, "#sources .count"), (2, ".tools .count")] {
        page.go("overview", &[]);
        let figure = page.texts(&format!(".tile:nth-child({tile}) strong"));
        page.follow(&format!(".tile:nth-child({tile})"));
        assert_eq!(page.texts(count), figure);
    }
    let kinds = page.texts("#findings h3 code");
    assert!(kinds.len() > 1, "{kinds:?}");
    page.pick(&kinds[1]);
    assert_eq!(page.texts("#findings h3 code"), [kinds[1].clone()]);
    page.click(".filter");
    page.press("nowhere");
    page.assert_shows(".count", "0 of ");
    page.assert_quiet();
}

#[test]
fn the_page_names_its_inputs_and_the_time_of_a_snapshot() {
    let snapshot = repository("tests/fixtures/v1/snapshot.json").display().to_string();
    let page = Page::of("", &["-f", &snapshot, "--at", "2027-01-05T18:00:00Z"]);
    for said in
        ["examples/reach, more.yaml", "of Kubernetes v1.34.3, taken 2026-12-25T12:00:00Z", "in force at 2027-01-05"]
    {
        page.assert_shows("#about", said);
    }
}

#[test]
fn with_no_inputs_the_views_say_that_they_are_empty() {
    let scratch = Scratch::default();
    let finished = run(keelgate(&scratch).args(["report", "--out", "report.html"]));
    assert!(finished.stderr.contains("no inputs are named"), "{finished:?}");
    let page = Page::load(scratch.path("report.html"), scratch);
    page.assert_shows("#about", "Kubernetes’ defaults alone");
    for (view, said) in [("tenants", "No tenants"), ("findings", "No findings"), ("coverage", "IAM was not read")] {
        page.go(view, &[]);
        page.assert_shows("#view", said);
    }
    page.assert_quiet();
}
