//! The one table of Heli's gRPC methods.
//!
//! A server takes from it who may call each method, how large and how slow a call may be, on which
//! address it is served, and what reflection lists. A client takes each request's path from it.

use std::time::Duration;

use prost::Message;

use crate::limits::{
    CALL_TIMEOUT, MAX_CREDENTIAL_BYTES, MAX_MESSAGE_BYTES, MAX_RELEASE_BYTES,
    MAX_VECTOR_CHUNK_BYTES, UPLOAD_TIMEOUT,
};
use crate::proto::*;
use crate::role::Role;

/// One method of one service in `heli.v1`.
#[derive(Debug)]
pub struct Method {
    /// Its service's full name, such as `heli.v1.TaskService`.
    pub service: &'static str,
    /// Its own name, such as `CreateTask`.
    pub name: &'static str,
    /// The path of its HTTP requests, such as `/heli.v1.TaskService/CreateTask`.
    pub path: &'static str,
    /// The servers that offer it.
    pub servers: Servers,
    /// Who may call it.
    pub access: Access,
    /// How its request is read.
    pub body: Body,
}

/// The servers that offer a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Servers {
    /// The aggregator alone.
    Aggregator,
    /// Each decryptor.
    Decryptor,
    /// The aggregator and each decryptor.
    Both,
}

/// Who may call a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Anyone, with no token. The message has its own credential, signature or seal.
    Device,
    /// Any aggregator, with no token, before its population is served. No web page may call it.
    Applicant,
    /// A population's aggregator, with its release token, and a client certificate if one is asked for.
    Peer,
    /// A population's owner, with a token of one of these scopes. The operator's token counts as `Admin`.
    Owner(&'static [Scope]),
    /// The server's operator.
    Operator,
}

impl Access {
    /// Whether a call must carry a bearer token.
    pub fn needs_token(self) -> bool {
        !matches!(self, Self::Device | Self::Applicant)
    }
}

/// How a method's request is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// One message of at most so many bytes, which is read whole before it is routed.
    Unary(usize),
    /// The chunks of an upload, which the method reads as they arrive.
    Streamed,
}

impl Method {
    /// Whether the server in `role` offers it.
    pub fn is_offered_by(&self, role: Role) -> bool {
        match self.servers {
            Servers::Aggregator => role == Role::Aggregator,
            Servers::Decryptor => role != Role::Aggregator,
            Servers::Both => true,
        }
    }

    /// Whether it moves to the address for administration, on a server that has one.
    pub fn is_administration(&self) -> bool {
        matches!(self.access, Access::Owner(_) | Access::Operator)
    }

    /// How long a server gives one call.
    pub fn timeout(&self) -> Duration {
        match self.body {
            Body::Unary(_) => CALL_TIMEOUT,
            Body::Streamed => UPLOAD_TIMEOUT,
        }
    }
}

/// A request message, which knows its method and the message that answers it.
pub trait Call: Message + Clone + 'static {
    /// The method that takes it.
    const METHOD: Method;
    /// The message that answers it.
    type Response: Message + Default + 'static;
}

/// Room for a credential, and as much again for the rest.
const SMALL: Body = Body::Unary(2 * MAX_CREDENTIAL_BYTES);
/// Room for the query on one upload of a vector.
const CHUNK: Body = Body::Unary(MAX_VECTOR_CHUNK_BYTES);
const USUAL: Body = Body::Unary(MAX_MESSAGE_BYTES);
/// Room for the set of a round's participants.
const LARGE: Body = Body::Unary(MAX_RELEASE_BYTES);

const DEVICE: Access = Access::Device;
const APPLICANT: Access = Access::Applicant;
const PEER: Access = Access::Peer;
const OPERATOR: Access = Access::Operator;
const ADMIN: Access = Access::Owner(&[Scope::Admin]);
const RESULTS: Access = Access::Owner(&[Scope::Results]);
const ADMIN_OR_RESULTS: Access = Access::Owner(&[Scope::Admin, Scope::Results]);

/// Defines [`METHODS`], and implements [`Call`] for each request.
macro_rules! methods {
    ($($service:ident at $servers:ident {
        $($name:ident($request:ty) -> $response:ty: $access:expr, $body:expr;)+
    })+) => {
        /// Every method of `heli.v1`.
        pub const METHODS: &[Method] = &[$($(<$request>::METHOD),+),+];

        $($(impl Call for $request {
            const METHOD: Method = Method {
                service: concat!("heli.v1.", stringify!($service)),
                name: stringify!($name),
                path: concat!("/heli.v1.", stringify!($service), "/", stringify!($name)),
                servers: Servers::$servers,
                access: $access,
                body: $body,
            };
            type Response = $response;
        })+)+
    };
}

methods! {
    DecryptorService at Decryptor {
        Register(RegisterRequest) -> RegisterResponse: DEVICE, SMALL;
        Release(ReleaseRequest) -> ReleaseResponse: PEER, LARGE;
        LinkUpload(LinkUploadRequest) -> LinkUploadResponse: PEER, CHUNK;
        Countersign(CountersignRequest) -> CountersignResponse: PEER, SMALL;
        CheckReceipt(CheckReceiptRequest) -> CheckReceiptResponse: DEVICE, SMALL;
    }
    RelayService at Decryptor {
        RegisterDevices(RegisterDevicesRequest) -> RegisterDevicesResponse: PEER, USUAL;
        SignTime(SignTimeRequest) -> SignTimeResponse: PEER, SMALL;
        RetireDevices(RetireDevicesRequest) -> RetireDevicesResponse: PEER, LARGE;
        ReturnDevice(ReturnDeviceRequest) -> ReturnDeviceResponse: PEER, SMALL;
    }
    GateService at Decryptor {
        LinkStreams(LinkStreamsRequest) -> LinkStreamsResponse: PEER, LARGE;
        ReleaseStreams(ReleaseStreamsRequest) -> ReleaseStreamsResponse: PEER, LARGE;
        OfferGate(OfferGateRequest) -> OfferGateResponse: PEER, SMALL;
        PassGate(PassGateRequest) -> PassGateResponse: PEER, LARGE;
        RunCounters(RunCountersRequest) -> RunCountersResponse: PEER, LARGE;
        ConfirmGate(ConfirmGateRequest) -> ConfirmGateResponse: PEER, USUAL;
        ExpireStreams(ExpireStreamsRequest) -> ExpireStreamsResponse: PEER, USUAL;
    }
    SignUpService at Decryptor {
        GetTerms(GetTermsRequest) -> GetTermsResponse: APPLICANT, SMALL;
        Apply(ApplyRequest) -> ApplyResponse: APPLICANT, SMALL;
    }
    IntakeService at Decryptor {
        PublishTerms(PublishTermsRequest) -> PublishTermsResponse: OPERATOR, SMALL;
        ShowTerms(ShowTermsRequest) -> ShowTermsResponse: OPERATOR, SMALL;
        CreateInvitation(CreateInvitationRequest) -> CreateInvitationResponse: OPERATOR, SMALL;
        ListInvitations(ListInvitationsRequest) -> ListInvitationsResponse: OPERATOR, SMALL;
        RevokeInvitation(RevokeInvitationRequest) -> RevokeInvitationResponse: OPERATOR, SMALL;
        ListApplications(ListApplicationsRequest) -> ListApplicationsResponse: OPERATOR, SMALL;
        DecideApplication(DecideApplicationRequest) -> DecideApplicationResponse: OPERATOR, SMALL;
    }
    LedgerService at Decryptor {
        ListReleases(ListReleasesRequest) -> ListReleasesResponse: OPERATOR, SMALL;
    }
    ProviderService at Both {
        JoinTask(JoinTaskRequest) -> JoinTaskResponse: DEVICE, SMALL;
    }
    StreamService at Both {
        StartStream(StartStreamRequest) -> StartStreamResponse: DEVICE, USUAL;
    }
    PopulationService at Both {
        GetSigningKey(GetSigningKeyRequest) -> GetSigningKeyResponse: OPERATOR, USUAL;
        PutPopulation(PutPopulationRequest) -> PutPopulationResponse: OPERATOR, USUAL;
        ListPopulations(ListPopulationsRequest) -> ListPopulationsResponse: ADMIN, USUAL;
        RevokeClient(RevokeClientRequest) -> RevokeClientResponse: OPERATOR, USUAL;
    }
    TokenService at Both {
        CreateToken(CreateTokenRequest) -> CreateTokenResponse: OPERATOR, USUAL;
        ListTokens(ListTokensRequest) -> ListTokensResponse: OPERATOR, USUAL;
        RotateToken(RotateTokenRequest) -> RotateTokenResponse: OPERATOR, USUAL;
        RevokeToken(RevokeTokenRequest) -> RevokeTokenResponse: OPERATOR, USUAL;
        DescribeToken(DescribeTokenRequest) -> DescribeTokenResponse: ADMIN_OR_RESULTS, SMALL;
    }
    ChangeService at Both {
        ListChanges(ListChangesRequest) -> ListChangesResponse: ADMIN, SMALL;
    }
    CheckupService at Both {
        CheckServer(CheckServerRequest) -> CheckServerResponse: ADMIN, SMALL;
    }
    LinkService at Aggregator {
        CheckLinks(CheckLinksRequest) -> CheckLinksResponse: ADMIN, SMALL;
    }
    OnboardingService at Aggregator {
        FetchTerms(FetchTermsRequest) -> FetchTermsResponse: OPERATOR, USUAL;
        SignUp(SignUpRequest) -> SignUpResponse: OPERATOR, USUAL;
    }
    AggregatorService at Aggregator {
        Enroll(EnrollRequest) -> EnrollResponse: DEVICE, SMALL;
        SubmitReports(SubmitReportsRequest) -> SubmitReportsResponse: DEVICE, USUAL;
        CommitRecords(CommitRecordsRequest) -> CommitRecordsResponse: DEVICE, SMALL;
        GetInclusion(GetInclusionRequest) -> GetInclusionResponse: DEVICE, SMALL;
    }
    FleetService at Aggregator {
        Join(JoinRequest) -> JoinResponse: DEVICE, SMALL;
        CheckIn(CheckInRequest) -> CheckInResponse: DEVICE, SMALL;
        Return(ReturnRequest) -> ReturnResponse: DEVICE, SMALL;
    }
    VectorService at Aggregator {
        UploadVector(UploadVectorRequest) -> UploadVectorResponse: DEVICE, Body::Streamed;
    }
    CohortService at Aggregator {
        Relay(RelayRequest) -> RelayResponse: DEVICE, USUAL;
    }
    ReadingService at Aggregator {
        SubmitReadings(SubmitReadingsRequest) -> SubmitReadingsResponse: DEVICE, USUAL;
        RelayKey(RelayKeyRequest) -> RelayKeyResponse: DEVICE, USUAL;
    }
    TaskService at Aggregator {
        CreateTask(CreateTaskRequest) -> CreateTaskResponse: ADMIN, USUAL;
        ListTasks(ListTasksRequest) -> ListTasksResponse: ADMIN_OR_RESULTS, USUAL;
        EndTask(EndTaskRequest) -> EndTaskResponse: ADMIN, USUAL;
        // A history of results shows the rounds that have none, so its reader needs this list too.
        ListRounds(ListRoundsRequest) -> ListRoundsResponse: ADMIN_OR_RESULTS, USUAL;
        CloseRound(CloseRoundRequest) -> CloseRoundResponse: ADMIN, USUAL;
        AbandonRound(AbandonRoundRequest) -> AbandonRoundResponse: ADMIN, USUAL;
        GetResult(GetResultRequest) -> GetResultResponse: RESULTS, USUAL;
        ListResults(ListResultsRequest) -> ListResultsResponse: RESULTS, USUAL;
    }
    TranscriptService at Aggregator {
        GetTranscript(GetTranscriptRequest) -> GetTranscriptResponse: RESULTS, USUAL;
    }
    VectorResultService at Aggregator {
        GetVectorTotals(GetVectorTotalsRequest) -> GetVectorTotalsResponse: RESULTS, USUAL;
    }
    StageService at Aggregator {
        EndStage(EndStageRequest) -> EndStageResponse: ADMIN, USUAL;
    }
    QueryService at Aggregator {
        GetStreamTask(GetStreamTaskRequest) -> GetStreamTaskResponse: RESULTS, USUAL;
        QueryStreams(QueryStreamsRequest) -> QueryStreamsResponse: RESULTS, USUAL;
        ListStreamTotals(ListStreamTotalsRequest) -> ListStreamTotalsResponse: RESULTS, USUAL;
    }
}
