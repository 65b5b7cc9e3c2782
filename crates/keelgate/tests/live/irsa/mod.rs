//! `keelgate irsa`, against moto and kube-apiserver.

mod doctor;
mod export;
mod faults;
mod isolation;
mod lifecycle;
mod probe;
mod proxy;
mod refusals;
mod rig;
