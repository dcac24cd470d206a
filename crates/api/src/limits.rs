//! Limits that both ends of a call know.

use std::time::Duration;

/// Any gRPC message that has no limit of its own.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// A release request. Its set takes at most a bit for each slot, so this admits 250 million slots.
pub const MAX_RELEASE_BYTES: usize = 32 << 20;

/// The reports in one `SubmitReports` call.
pub const MAX_REPORTS_PER_CALL: usize = 1024;

/// The devices in one call that an aggregator relays to a decryptor.
pub const MAX_RELAYED_PER_CALL: usize = 256;

/// The live tasks that the aggregator lists for a device, and that a device reads.
pub const MAX_LIVE_TASKS: usize = 64;

/// The files of those tasks together.
pub const MAX_LIVE_TASK_BYTES: usize = 1 << 20;

/// A client's JWT. `Register` and `Enroll` may be twice this.
pub const MAX_CREDENTIAL_BYTES: usize = 16 << 10;

/// An auditor verifies a transcript's chunk as one batch, and a client downloads 36 bytes for each of its reports.
pub const MAX_CHUNK_REPORTS: usize = 256;

/// One message of `UploadVector`.
pub const MAX_VECTOR_CHUNK_BYTES: usize = 128 << 10;

/// A whole call of any method but `UploadVector`, at the server.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(50);

/// A whole call of `UploadVector`.
pub const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// The readings in one `SubmitReadings` call.
pub const MAX_READINGS_PER_CALL: usize = 1024;

/// The streams times the groups of one `PassGate` call. Each takes 16 bytes there, and 48 back.
pub const MAX_GATE_TRANSFERS: usize = 1 << 19;

/// How long after it has closed a scheduled round can be released. Without an end, an aggregator
/// could hold back a round from when the roster was small, until it had the accounts to fill it.
pub const RELEASE_SECONDS: u64 = 7 * 24 * 3600;

/// One key holder's answer to a release request. The most elements, each with the widest noise, take 29 MB.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;
