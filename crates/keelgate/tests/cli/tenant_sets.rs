//! Finding the TenantSet, which comes before any call.

use crate::Desk;

#[test]
fn the_set_is_found_among_other_documents() {
    let desk = Desk::new();
    let example = desk.0.read("examples/tenants.yaml");
    let text = format!("\u{feff}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: a}}}}\n---\n{example}---\n");
    desk.0.write("sets/one.yaml", text.replace('\n', "\r\n"));
    for line in ["-f sets/one.yaml", "-f - < sets/one.yaml", "-f sets"] {
        assert!(desk.run(&format!("keelgate irsa export {line}")).success().contains("analytics-acme-"), "{line}");
    }
    desk.0.write("sets/two.yaml", example.replace("analytics", "billing"));
    assert!(desk.run("keelgate irsa export -f sets --set billing").success().contains("billing-acme-"));
    for (line, words) in [
        ("-f sets", "several TenantSets: analytics (sets/one.yaml:4), billing (sets/two.yaml:1)"),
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
        (in_eks.to_owned(), "the TenantSet's cluster is in \"us-west-2\""),
    ] {
        desk.0.write("set.yaml", text);
        let refusal =
            desk.refusal("AWS_ENDPOINT_URL=http://127.0.0.1:1 keelgate irsa plan -f set.yaml --region eu-west-1");
        assert!(refusal.contains(words), "{refusal}");
    }
}
