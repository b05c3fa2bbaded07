//! Array expressions.

mod eager;
mod fusion;
mod generated;
mod limits;
mod options;
mod refusals;
mod results;
