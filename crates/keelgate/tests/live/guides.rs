//! Follows the manual's guides in an empty folder, with their own commands.

use std::fs;
use std::path::Path;

use keelgate_lab::{ADMIN, Cluster, Finished, Moto, Port, Process, Scratch, clean_command, program, run, tools};

use crate::support::cli::keelgate;
use crate::support::repository;

/// Someone with an administrator's kubeconfig, and a guide.
struct Reader {
    cluster: Cluster,
    home: Scratch,
    page: String,
    variables: Vec<(&'static str, String)>,
}

impl Reader {
    fn of(guide: &str) -> Self {
        let (cluster, home) = (Cluster::builder().user("job", &["shop-deployers"]).start(), Scratch::default());
        home.write(".kube/config", cluster.kubeconfig(ADMIN).to_json().to_string());
        let variables = vec![("CHECKOUT", repository("").display().to_string()), ("IMAGE", "keelgate".into())];
        Self { cluster, home, page: page(guide), variables }
    }

    fn step(&self, text: &str) -> String {
        block(&self.page, text)
    }

    fn run(&self, script: &str) -> Finished {
        let programs = [env!("CARGO_BIN_EXE_keelgate").into(), program("kubectl"), tools("helm3/bin/helm")];
        let folders = programs.iter().map(|path| path.parent().unwrap()).chain(["/usr/bin", "/bin"].map(Path::new));
        let mut shell = clean_command("/bin/sh", self.home.root());
        shell.env("PATH", std::env::join_paths(folders).unwrap()).envs(self.variables.clone());
        run(shell.args(["-ec", script]))
    }

    /// The guide's `init gateway`, for a gateway on loopback.
    fn init(&self, port: &Port) {
        let step = self.step("init gateway");
        let line = step.lines().next().unwrap().trim_start_matches("$ ");
        let local = format!("--listen {} --upstream-kubeconfig upstream", port.address());
        self.run(&line.replace("--host keelgate.example.com --listen :443", &local)).success();
    }

    /// No pod runs here, so Helm is not to wait for one.
    fn install(&self, more: &str) {
        let step = block(&page("protect-secrets"), "helm upgrade").replace("--wait", "--set check.enabled=false");
        self.run(&format!("{} {more}", step.trim_end())).success();
    }
}

fn page(guide: &str) -> String {
    fs::read_to_string(repository(&format!("docs/{guide}.md"))).unwrap()
}

/// The first block of code that has this text.
fn block(page: &str, text: &str) -> String {
    let found = page.split("```").skip(1).step_by(2).find(|block| block.contains(text));
    found.unwrap_or_else(|| panic!("no step has {text}")).split_once('\n').unwrap().1.to_owned()
}

#[test]
fn secrets_are_protected_on_a_managed_cluster() {
    let (reader, port) = (Reader::of("protect-secrets"), Port::reserve());
    reader.init(&port);
    reader.install("");

    // This process stands for the chart's pods, and has their account.
    let token = reader.run("kubectl create token keelgate -n keelgate").success();
    reader.home.write("upstream", reader.cluster.kubeconfig(ADMIN).token(token.trim()).to_json().to_string());
    let mut serve = keelgate(&reader.home);
    let mut gateway = Process::spawn(serve.args(["serve", "--config", "gw/config.yaml"]), reader.home.path("log"));
    gateway.wait_until(|gateway| gateway.log().contains("listening").then_some(())).unwrap();
    let refused = reader.run(&reader.step("get secrets"));
    assert!(refused.stderr.contains(reader.step("Forbidden").split_once("... ").unwrap().1), "{refused:?}");

    // The chart warns of a namespace that the seal leaves open, and the proof then fails.
    let elsewhere = r#"helm install other "$CHECKOUT/deploy/helm/keelgate" -n default --set check.enabled=false \
                       --set-file authorization.policies.guardrails=gw/policies/guardrails.yaml"#;
    assert!(reader.run(elsewhere).success().contains("system:serviceaccounts:default"));
    assert!(!reader.run("helm get notes keelgate -n keelgate").success().contains("system:serviceaccounts:"));
    assert_eq!(reader.run(&reader.step("--live")).code, Some(1));
    reader.run("helm uninstall other -n default").success();
    reader.run(&reader.step("--live")).success();
}

/// The login itself is tested in `sso`, against a real provider.
#[test]
fn the_chart_is_set_up_for_single_sign_on() {
    let (reader, port) = (Reader::of("log-people-in"), Port::reserve());
    reader.init(&port);
    reader.install(&reader.step("authentication.config"));
    reader.run(&reader.step("clusterrolebinding")).success();
    let files = reader.run("kubectl get configmaps -n keelgate -o yaml").success();
    assert!(files.contains("authn.yaml") && files.contains("clientID") && files.contains("oidc:platform"), "{files}");
}

#[test]
fn a_job_deploys_with_the_rights_of_its_chart() {
    let reader = Reader::of("deploy-from-ci");
    reader.run("helm create chart").success();
    reader.run(&reader.step("chart role")).success();
    reader.cluster.admin().await_rbac();
    reader.home.write(".kube/config", reader.cluster.kubeconfig("job").to_json().to_string());
    // No pod runs here.
    reader.run(&reader.step("keelgate deploy").replace("--wait", "--set replicaCount=0")).success();
    assert!(reader.run(&reader.step("scope run")).success().contains("web-chart"));
}

#[test]
fn tenants_get_their_own_part_of_a_bucket() {
    let (mut reader, moto) = (Reader::of("give-tenants-aws-access"), Moto::start());
    moto.create_cluster("prod", Moto::REGION);
    moto.create_bucket("logs");
    reader.variables.extend(moto.env().map(|(name, value)| (name, value.to_owned())));
    let tenants = reader.step("kind: TenantSet");
    reader.home.write("tenants.yaml", &tenants);
    reader.run(&reader.step("irsa apply").replace("irsa apply", "irsa apply --yes")).success();
    reader.run(&reader.step("irsa doctor")).success();
    let reached = reader.run(&reader.step("keelgate reach")).success();
    assert!(reached.contains("yes: ServiceAccount acme/app") && !reached.contains("globex"), "{reached}");

    reader.home.write("tenants.yaml", tenants.replace("- name: globex\n", ""));
    reader.run(&reader.step("--prune").replace("--prune", "--prune --yes")).success();
    assert_eq!(reader.run("kubectl get serviceaccount app -n globex").code, Some(1));
}
