//! `AggregatorService`: what every device calls to enrol, and what a device with metrics calls after that.

use std::sync::Arc;

use heli_api::proto::aggregator_service_server::AggregatorService;
use heli_api::proto::{
    CommitRecordsRequest, CommitRecordsResponse, EnrollRequest, EnrollResponse,
    GetInclusionRequest, GetInclusionResponse, SubmitReportsRequest, SubmitReportsResponse,
};
use heli_api::required;
use heli_service::Route;
use tonic::{Request, Response, Status};

use crate::audit::inclusion;
use crate::audit::records::Records;
use crate::enroll::enroll;
use crate::kinds::{Context, Reports};

pub(crate) struct AggregatorHandler {
    context: Context,
    reports: Arc<Reports>,
    records: Records,
}

impl AggregatorHandler {
    pub(crate) fn spawn(context: &Context, reports: Arc<Reports>) -> Self {
        Self {
            context: context.clone(),
            reports,
            records: Records::spawn(context.admission(), &context.background),
        }
    }
}

#[tonic::async_trait]
impl AggregatorService for AggregatorHandler {
    async fn enroll(
        &self,
        request: Request<EnrollRequest>,
    ) -> Result<Response<EnrollResponse>, Status> {
        let Context { node, roster, .. } = &self.context;
        let EnrollRequest { application, ticket, identity_salt, further_tickets } =
            request.into_inner();
        let applicant = node.admit(&roster.signatures, application, Route::Direct).await?;
        let tickets = [vec![required("ticket", ticket)?], further_tickets].concat();
        Ok(Response::new(enroll(node, roster, &applicant, &tickets, &identity_salt).await?))
    }

    async fn submit_reports(
        &self,
        request: Request<SubmitReportsRequest>,
    ) -> Result<Response<SubmitReportsResponse>, Status> {
        let origin = request.extensions().get().copied();
        let verdicts = self.reports.submit(origin, request.into_inner().reports).await?;
        Ok(Response::new(SubmitReportsResponse { verdicts }))
    }

    async fn commit_records(
        &self,
        request: Request<CommitRecordsRequest>,
    ) -> Result<Response<CommitRecordsResponse>, Status> {
        self.records.commit(&request.get_ref().sealed_root).await?;
        Ok(Response::new(CommitRecordsResponse {}))
    }

    async fn get_inclusion(
        &self,
        request: Request<GetInclusionRequest>,
    ) -> Result<Response<GetInclusionResponse>, Status> {
        let Context { node, tasks, .. } = &self.context;
        Ok(Response::new(inclusion::prove(node, tasks, request.into_inner()).await?))
    }
}
