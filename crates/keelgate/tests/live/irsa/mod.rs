//! `keelgate irsa`, against moto and kube-apiserver.

mod rig;
