//! Both services and the SDK, over real gRPC and real PostgreSQL. Each guard is tested by playing
//! the party that it stops.

mod administration;
mod closing;
mod harness;
mod ingest;
mod joining;
mod release;
mod sdk;
mod vectors;
