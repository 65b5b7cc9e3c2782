//! Real clients log in with our tokens to a real kube-apiserver, whose authentication webhook is `keelgate serve`.

use std::fs;
use std::os::unix::fs::symlink;

use keelgate_lab::{Scratch, aws_program, clean_command, program, run, tools};
use serde_json::json;

use super::{ADMIN, ANN, json, session};
use crate::iam_login::{CLUSTER_ID, IamLogin};
use crate::support::cli::keelgate;
use crate::support::repository;
use crate::support::served::Setup;

const OBJECT: &str = r#"
terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
    external   = { source = "registry.terraform.io/hashicorp/external" }
  }
}
variable "cluster" {}
variable "endpoint" {}
variable "certificate_authority" {}
resource "kubernetes_config_map_v1" "made" {
  metadata { name = "made" }
  data = { by = "tofu" }
}
"#;

/// The `hcl` blocks of the manual.
fn documented() -> String {
    let page = fs::read_to_string(repository("docs/reference/aws-login.md")).unwrap();
    page.split("```hcl\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

#[test]
fn kubectl_and_opentofu_log_in_with_no_other_tool() {
    let mappings = json!({
        "mapUsers": [{"userARN": ANN, "username": "ann", "groups": ["system:masters"]}],
        "mapRoles": [{"roleARN": ADMIN, "username": "admin:{{SessionName}}"}],
    });
    let login = IamLogin::start(Setup::new(), &mappings);
    let (cluster, home, key) = (login.cluster(), Scratch::default(), login.sts.key(ANN));
    let target = cluster.kubeconfig(keelgate_lab::ADMIN).to_json()["clusters"][0]["cluster"].clone();
    let [endpoint, authority] = ["server", "certificate-authority-data"].map(|name| target[name].as_str().unwrap());
    let alone = |program| {
        let mut command = clean_command(program, home.root());
        login.sts.sign_in(&mut command, &key).env("PATH", "");
        command
    };

    login.sts.role(ADMIN, &[]);
    let mut add = keelgate(&home);
    add.args(["kubeconfig", "--merge", "-i", CLUSTER_ID, "-r", ADMIN, "-s", "ci", "--endpoint", endpoint]);
    run(add.args(["--certificate-authority-data", authority])).success();
    let me = json(&run(alone(program("kubectl")).args(["auth", "whoami", "-o", "json"])).success());
    assert_eq!(me["status"]["userInfo"]["username"], "admin:ci");
    assert_eq!(me["status"]["userInfo"]["extra"]["arn"][0], session("admin", "ci"));

    home.write("infra/main.tf", documented() + OBJECT);
    let values = json!({"cluster": CLUSTER_ID, "endpoint": endpoint, "certificate_authority": authority});
    home.write("infra/terraform.tfvars.json", values.to_string());
    let mirror = json!(tools("aws/plugins"));
    home.write(".tofurc", format!("provider_installation {{\n  filesystem_mirror {{\n    path = {mirror}\n  }}\n}}\n"));
    fs::create_dir(home.path("infra/bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_keelgate"), home.path("infra/bin/keelgate")).unwrap();
    let tofu = |line: &str| {
        let mut command = alone(aws_program("tofu"));
        command.env("CHECKPOINT_DISABLE", "1").env("TF_CLI_CONFIG_FILE", home.path(".tofurc"));
        run(command.current_dir(home.path("infra")).args(line.split(' '))).success()
    };
    tofu("init -no-color");
    tofu("apply -no-color -auto-approve");
    assert_eq!(cluster.admin().get("/api/v1/namespaces/default/configmaps/made")["data"]["by"], "tofu");
    assert_eq!(login.sts.caller(&tofu("output -raw token"), CLUSTER_ID).unwrap(), ANN);
}
