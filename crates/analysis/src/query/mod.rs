//! The questions that the commands ask of a [`Side`](crate::space::Side) or a [`Graph`](crate::graph::Graph).

pub mod access_test;
pub mod diff;
pub mod fix;
pub mod holders;
pub mod isolation;
pub mod list;
pub mod who_can;
