//! Folders as people keep them: overlays, charts, Flux and Argo CD, templates, and several clusters.

mod alternatives;
mod conditional;
mod following;
mod other_tools;
mod rendering;
mod restrictions;
mod strangers;
mod unread;

use crate::Desk;

/// Asks whether the group `devs` is an administrator, with the inputs to follow.
const IS_ADMIN: &str = "can-i delete nodes --as dana --as-group devs";

/// A ClusterRoleBinding to a group, in block style, so that each field has a line of its own.
fn grant(name: &str, role: &str, group: &str) -> String {
    format!(
        "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata:\n  name: {name}\nroleRef:\n  \
         apiGroup: rbac.authorization.k8s.io\n  kind: ClusterRole\n  name: {role}\nsubjects:\n- kind: Group\n  name: {group}\n"
    )
}

fn admin(group: &str) -> String {
    grant("admins", "cluster-admin", group)
}

impl Desk {
    fn write_all(&self, folder: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| _ = self.0.write(&format!("{folder}/{name}"), text));
    }

    /// A chart that makes the group of its value `group` administrators.
    fn write_chart(&self, folder: &str) {
        let template = admin("{{ .Values.group }}");
        let files = [("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n"), ("values.yaml", "group: nobody\n")];
        self.write_all(folder, &[files[0], files[1], ("templates/rbac.yaml", &template)]);
    }

    /// Runs `keelgate` with these words, and wants this exit code and this text in what it prints.
    #[track_caller]
    fn expect(&self, words: &str, code: i32, said: &str) -> String {
        let finished = self.run(&format!("keelgate {words}"));
        let printed = finished.stdout + &finished.stderr;
        assert!(finished.code == Some(code) && printed.contains(said), "{words}: {:?}\n{printed}", finished.code);
        printed
    }

    /// The same for the diff between `repo` and a copy of it with these files written.
    #[track_caller]
    fn expect_diff(&self, changes: &[(&str, &str)], code: i32, said: &str) -> String {
        self.run("rm -rf after && cp -R repo after").success();
        self.write_all("after", changes);
        self.expect("diff repo after", code, said)
    }
}
