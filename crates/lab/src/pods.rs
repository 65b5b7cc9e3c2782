//! Stands in for the nodes: it reports pods as started, and runs nothing.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Api;

const PERIOD: Duration = Duration::from_millis(100);

/// Marks each new pod Ready or, if it is meant to end, Succeeded. It stops on drop.
pub(crate) struct PodStarter(Option<(Sender<()>, JoinHandle<()>)>);

impl PodStarter {
    pub(crate) fn start(api: Api) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                start_pending(&api);
            }
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for PodStarter {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Whatever fails, such as a write that lost a race, is tried again in the next round.
fn start_pending(api: &Api) {
    let Ok(response) = api.client().send("GET", "/api/v1/pods?fieldSelector=status.phase%3DPending", "") else {
        return;
    };
    let mut list: Value = serde_json::from_str(&response.text).unwrap_or_default();
    for pod in list["items"].as_array_mut().into_iter().flatten() {
        if pod["spec"]["restartPolicy"] == "Always" {
            pod["status"]["phase"] = json!("Running");
            pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        } else {
            pod["status"]["phase"] = json!("Succeeded");
        }
        let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or_default());
        let _ =
            api.client().send("PUT", &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), pod.to_string());
    }
}
