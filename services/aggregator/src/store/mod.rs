//! The SQL that every kind of task shares. Each kind, and the audit, has a `store` of its own.

pub(crate) mod activity;
pub(crate) mod clients;
pub(crate) mod figures;
pub(crate) mod leases;
pub(crate) mod reports;
pub(crate) mod results;
pub(crate) mod retention;
pub(crate) mod rounds;
pub(crate) mod schedule;
pub(crate) mod status;
pub(crate) mod tasks;
pub(crate) mod transitions;
