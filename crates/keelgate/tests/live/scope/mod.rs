//! Deploy scopes, with real kubectl and Helm.

mod ci;
mod confinement;
mod deploy;
mod lifetime;
mod rig;
