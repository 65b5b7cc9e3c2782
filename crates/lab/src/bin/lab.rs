//! The parts of the lab that scripts use.

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use keelgate_lab::generate::{RbacState, list};
use keelgate_lab::{ADMIN, Cluster, Moto, Scratch, builtins};

const USAGE: &str = "usage: lab builtins FOLDER | lab make-cluster FOLDER BINDINGS REQUESTS SEED | lab irsa-servers \
    | lab api-server | lab review-server BINDINGS REQUESTS SEED";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["builtins", folder] => write_builtins(Path::new(folder)),
        ["make-cluster", folder, bindings, requests, seed] => {
            write_cluster(Path::new(folder), RbacState::new(seed.parse()?, bindings.parse()?), requests.parse()?)
        }
        ["review-server", bindings, requests, seed] => {
            run_review_server(RbacState::new(seed.parse()?, bindings.parse()?), requests.parse()?)
        }
        ["api-server"] => run_api_server(),
        ["irsa-servers"] => run_irsa_servers(),
        _ => Err(USAGE.into()),
    }
}

/// Prints the path of an administrator's kubeconfig, and runs kube-apiserver until stdin ends.
fn run_api_server() -> Result<(), Box<dyn Error>> {
    let (cluster, scratch) = (Cluster::builder().start(), Scratch::default());
    println!("{}", cluster.kubeconfig(ADMIN).write(&scratch, "kubeconfig").display());
    std::io::read_to_string(std::io::stdin())?;
    Ok(())
}

/// Prints moto's URL and a kubeconfig's path, a line each, and runs both servers until stdin ends.
fn run_irsa_servers() -> Result<(), Box<dyn Error>> {
    let (moto, cluster, scratch) = (Moto::start(), Cluster::builder().start(), Scratch::default());
    println!("{}\n{}", moto.origin(), cluster.kubeconfig(ADMIN).write(&scratch, "kubeconfig").display());
    std::io::read_to_string(std::io::stdin())?;
    Ok(())
}

/// Loads the state into kube-apiserver, and prints its process ID. Then, for each line of stdin, has it answer that
/// many further reviews, and prints how many of them it allowed.
fn run_review_server(mut state: RbacState, requests: usize) -> Result<(), Box<dyn Error>> {
    let cluster = Cluster::builder().start();
    cluster.admin().create_all(&state.objects);
    cluster.admin().await_rbac();
    println!("{}", cluster.process_id());
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        let statuses = cluster.admin().review_all(&(0..requests).map(|_| state.request()).collect::<Vec<_>>());
        println!("{}", statuses.iter().filter(|status| status.get("allowed").is_some_and(|it| it == true)).count());
    }
    Ok(())
}

fn write_builtins(folder: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("default-rbac.json"), builtins::default_rbac())?;
    Ok(fs::write(folder.join("resources.json"), builtins::resources())?)
}

fn write_cluster(folder: &Path, mut state: RbacState, requests: usize) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("rbac.json"), list(&state.objects).to_string())?;
    let mut lines = BufWriter::new(File::create(folder.join("requests.jsonl"))?);
    for _ in 0..requests {
        writeln!(lines, "{}", state.request())?;
    }
    Ok(lines.flush()?)
}
