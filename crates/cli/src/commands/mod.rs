pub(crate) mod application;
pub(crate) mod audit;
#[cfg(unix)]
pub(crate) mod bootstrap;
pub(crate) mod changes;
mod check;
pub(crate) mod codegen;
pub(crate) mod collector;
pub(crate) mod commit;
pub(crate) mod compare;
pub(crate) mod credential;
#[cfg(unix)]
pub(crate) mod demo;
#[cfg(unix)]
pub(crate) mod dev;
pub(crate) mod doctor;
pub(crate) mod init;
pub(crate) mod invitation;
pub(crate) mod population;
mod population_list;
mod population_settings;
pub(crate) mod published_terms;
pub(crate) mod query;
pub(crate) mod result;
pub(crate) mod round;
#[cfg(unix)]
pub(crate) mod serve;
pub(crate) mod submit;
pub(crate) mod task;
mod terms;
pub(crate) mod token;
