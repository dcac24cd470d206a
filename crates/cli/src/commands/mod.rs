pub(crate) mod audit;
#[cfg(unix)]
pub(crate) mod bootstrap;
mod check;
mod check_budget;
mod check_stream;
mod check_vector;
pub(crate) mod codegen;
pub(crate) mod collector;
pub(crate) mod commit;
pub(crate) mod compare;
pub(crate) mod credential;
#[cfg(unix)]
pub(crate) mod demo;
#[cfg(unix)]
pub(crate) mod dev;
pub(crate) mod population;
mod population_list;
pub(crate) mod query;
pub(crate) mod result;
pub(crate) mod round;
#[cfg(unix)]
pub(crate) mod serve;
pub(crate) mod submit;
pub(crate) mod task;
mod terms;
pub(crate) mod token;
