//! Stands in front of both services, to lose or alter their answers.

use std::sync::{Arc, Mutex};

use heli_api::proto::aggregator_service_client::AggregatorServiceClient;
use heli_api::proto::aggregator_service_server::{AggregatorService, AggregatorServiceServer};
use heli_api::proto::decryptor_service_client::DecryptorServiceClient;
use heli_api::proto::decryptor_service_server::{DecryptorService, DecryptorServiceServer};
use heli_api::proto::*;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Request, Response, Status};

use super::World;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    None,
    /// The service does the work, and its answer never arrives.
    LoseAnswer,
    /// The answer is not what the service signed or committed to.
    Lie,
    /// The aggregator accepts a report, and gives no receipt.
    NoReceipt,
}

#[derive(Clone)]
pub(crate) struct Relay {
    pub(crate) url: String,
    aggregator: Channel,
    decryptor: Channel,
    fault: Arc<Mutex<Fault>>,
    seen: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Relay {
    pub(crate) fn start(world: &World, fault: Fault) -> Self {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let relay = Self {
            url: format!("http://{}", incoming.local_addr().unwrap()),
            aggregator: world.aggregator.channel(),
            decryptor: world.decryptor.channel(),
            fault: Arc::new(Mutex::new(fault)),
            seen: Arc::default(),
        };
        let server = Server::builder()
            .add_service(AggregatorServiceServer::new(relay.clone()))
            .add_service(DecryptorServiceServer::new(relay.clone()));
        tokio::spawn(server.serve_with_incoming(incoming));
        relay
    }

    pub(crate) fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }

    /// Every report, sealed root and release request's set, that has passed through.
    pub(crate) fn seen(&self) -> Vec<Vec<u8>> {
        self.seen.lock().unwrap().clone()
    }

    fn pass<T>(
        &self,
        mut answer: Response<T>,
        lie: impl FnOnce(&mut T),
    ) -> Result<Response<T>, Status> {
        match *self.fault.lock().unwrap() {
            Fault::None | Fault::NoReceipt => {}
            Fault::LoseAnswer => return Err(Status::unavailable("the answer was lost")),
            Fault::Lie => lie(answer.get_mut()),
        }
        Ok(answer)
    }
}

#[tonic::async_trait]
impl AggregatorService for Relay {
    async fn enroll(
        &self,
        request: Request<EnrollRequest>,
    ) -> Result<Response<EnrollResponse>, Status> {
        self.pass(
            AggregatorServiceClient::new(self.aggregator.clone()).enroll(request).await?,
            |_| {},
        )
    }

    async fn submit_reports(
        &self,
        request: Request<SubmitReportsRequest>,
    ) -> Result<Response<SubmitReportsResponse>, Status> {
        self.seen.lock().unwrap().extend(request.get_ref().reports.clone());
        let mut answer =
            AggregatorServiceClient::new(self.aggregator.clone()).submit_reports(request).await?;
        if *self.fault.lock().unwrap() == Fault::NoReceipt {
            answer.get_mut().verdicts[0].receipt_signature.clear();
        }
        self.pass(answer, |answer| answer.verdicts.clear())
    }

    async fn commit_records(
        &self,
        request: Request<CommitRecordsRequest>,
    ) -> Result<Response<CommitRecordsResponse>, Status> {
        self.seen.lock().unwrap().push(request.get_ref().sealed_root.clone());
        self.pass(
            AggregatorServiceClient::new(self.aggregator.clone()).commit_records(request).await?,
            |_| {},
        )
    }

    async fn get_inclusion(
        &self,
        request: Request<GetInclusionRequest>,
    ) -> Result<Response<GetInclusionResponse>, Status> {
        let answer =
            AggregatorServiceClient::new(self.aggregator.clone()).get_inclusion(request).await?;
        self.pass(answer, |answer| answer.chunk.extend([0; 36]))
    }
}

#[tonic::async_trait]
impl DecryptorService for Relay {
    async fn register(
        &self,
        request: Request<RegisterRequest>,
    ) -> Result<Response<RegisterResponse>, Status> {
        let answer = DecryptorServiceClient::new(self.decryptor.clone()).register(request).await?;
        self.pass(answer, |answer| answer.sealed.as_mut().unwrap().ciphertext[0] ^= 1)
    }

    async fn release(
        &self,
        request: Request<ReleaseRequest>,
    ) -> Result<Response<ReleaseResponse>, Status> {
        self.seen.lock().unwrap().push(request.get_ref().slots.clone());
        let answer = DecryptorServiceClient::new(self.decryptor.clone()).release(request).await?;
        self.pass(answer, |answer| answer.release[..64].rotate_left(32))
    }

    async fn link_upload(
        &self,
        _: Request<heli_api::proto::LinkUploadRequest>,
    ) -> Result<Response<heli_api::proto::LinkUploadResponse>, Status> {
        Err(Status::unimplemented("no test relays a vector with a norm"))
    }

    async fn check_receipt(
        &self,
        request: Request<CheckReceiptRequest>,
    ) -> Result<Response<CheckReceiptResponse>, Status> {
        DecryptorServiceClient::new(self.decryptor.clone())
            .check_receipt(request.into_inner())
            .await
    }

    async fn countersign(
        &self,
        request: Request<CountersignRequest>,
    ) -> Result<Response<CountersignResponse>, Status> {
        let answer =
            DecryptorServiceClient::new(self.decryptor.clone()).countersign(request).await?;
        self.pass(answer, |answer| answer.signature.reverse())
    }
}
