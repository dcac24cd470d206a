//! The generated messages, clients and servers of `heli.v1`.

use std::fmt;

include!(concat!(env!("OUT_DIR"), "/heli.v1.rs"));

/// The schema, for gRPC reflection.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The schema of the details in errors.
#[cfg(feature = "grpc")]
pub const ERROR_DESCRIPTOR_SET: &[u8] = tonic_types::pb::FILE_DESCRIPTOR_SET;

macro_rules! redact {
    ($($message:ident),+) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )+};
}

redact!(
    Application,
    DeviceSecrets,
    RegisterResponse,
    EnrollResponse,
    JoinTaskResponse,
    StartStreamRequest,
    PutPopulationRequest,
    CreateTokenResponse,
    RotateTokenResponse,
    ApplyRequest,
    SignUpRequest,
    CreateInvitationResponse
);

impl Scope {
    /// The name that users see, such as `results`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("SCOPE_").to_lowercase()
    }
}

impl RoundState {
    /// The name that users see, such as `open`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("ROUND_STATE_").to_lowercase()
    }
}

impl ApplicationState {
    /// The name that users see, such as `waiting`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("APPLICATION_STATE_").to_lowercase()
    }
}

impl Stage {
    /// The name that users see, such as `gather`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("STAGE_").to_lowercase()
    }

    /// Whether it comes before the upload. The stages' numbers do not tell their order.
    pub fn is_before_upload(self) -> bool {
        matches!(self, Self::Unspecified | Self::Gather | Self::Share | Self::CheckShares)
    }

    /// The stage whose envelopes members check in this one, if it is a check.
    pub fn checked_stage(self) -> Option<Self> {
        match self {
            Self::CheckShares => Some(Self::Share),
            Self::CheckSeeds => Some(Self::Upload),
            _ => None,
        }
    }
}

impl GroupOutcome {
    /// The name that users see, such as `too_small`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("GROUP_OUTCOME_").to_lowercase()
    }
}
