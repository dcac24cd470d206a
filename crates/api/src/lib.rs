//! Heli's gRPC API, and the checked types that its messages turn into.
//!
//! Without features it has no transport and no C, and builds for WebAssembly. The feature `grpc`
//! adds tonic's clients and servers.
//!
//! This crate is internal to Heli and has no stable API. The `.proto` files are the contract.

mod admission;
pub mod aead;
mod answer;
mod application;
mod client_config;
mod descriptor;
mod endpoint;
mod envelope;
mod field;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "grpc")]
mod invitation;
pub mod limits;
mod log;
mod member_key;
pub mod methods;
mod outcome;
#[cfg(feature = "packing")]
mod packing;
mod private_toml;
pub mod proto;
mod quotas;
mod receipt;
mod refusal;
mod release;
mod role;
mod sealed;
mod sign_up;
mod signed_time;
pub mod streams;
mod terms;
mod ticket;
mod upload;

pub use admission::{Admission, UnknownAdmission};
pub use answer::WrongRelease;
pub use application::Application;
pub use client_config::{ClientConfig, ConfigError, Trial};
pub use descriptor::{Audiences, Descriptor, KeyHolder, TENANT_PLACEHOLDER};
pub use endpoint::{Endpoint, EndpointError, check_roots};
pub use envelope::JoinKey;
pub use field::{digests, fixed, is_signed_by, name, optional_name, remark, required};
#[cfg(feature = "grpc")]
pub use grpc::{Authorized, Bearer, Handshake, Transport, call, call_as, transport_over};
#[cfg(feature = "grpc")]
pub use invitation::{InvalidInvitation, Invitation};
pub use member_key::{InvalidMemberKey, MemberKey};
pub use private_toml::{TomlError, parse_private_toml, read_settings_file};
pub use proto::Reason;
pub use quotas::Quotas;
pub use receipt::{listed_slots, listing, report_hash};
pub use refusal::Refusal;
pub use release::ReleaseRequest;
pub use role::{Role, UnknownRole};
pub use sealed::{Header, ReportKey, SealedReport};
pub use terms::Terms;
pub use ticket::Ticket;
pub use upload::{Upload, UploadId};
