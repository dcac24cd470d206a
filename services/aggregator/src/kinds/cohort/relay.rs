//! `CohortService`: admits a member's message, and passes it to its round.

use heli_api::proto::cohort_service_server::CohortService;
use heli_api::proto::member_message::Content;
use heli_api::proto::{MemberMessage, RelayRequest, RelayResponse, Turn};
use heli_api::{Reason, Refusal, SealedReport, required};
use heli_service::Error;
use prost::Message;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use super::stages::Stages;
use crate::admission::{Admission, Target};
use crate::fairness::Fairness;
use crate::kinds::Context;
use crate::leasing::Waker;

/// One to finish, and one more after a connection that died unnoticed.
const CALLS_PER_SLOT: u32 = 2;
/// A whole cohort calls at once and queues for one lock. It must not take every connection meanwhile.
const CALLS_AT_ONCE: usize = 3;

pub(super) struct CohortHandler {
    admission: Admission,
    round_waker: Waker,
    fairness: Fairness,
    workers: Semaphore,
}

#[tonic::async_trait]
impl CohortService for CohortHandler {
    async fn relay(
        &self,
        request: Request<RelayRequest>,
    ) -> Result<Response<RelayResponse>, Status> {
        Ok(Response::new(RelayResponse { turn: self.take(&request.get_ref().sealed).await? }))
    }
}

impl CohortHandler {
    pub(super) fn new(context: &Context) -> Self {
        Self {
            admission: context.admission(),
            round_waker: context.round_waker.clone(),
            fairness: Fairness::new(CALLS_PER_SLOT),
            workers: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    /// Returns a turn, if the message is a hello and the round needs something from its sender.
    async fn take(&self, sealed: &[u8]) -> Result<Option<Turn>, Error> {
        let sealed = SealedReport::decode(sealed)?;
        let slot = sealed.header.slot;
        let name = &sealed.header.round;
        let target = self.admission.target(&sealed.header).await?;
        let Target { task, population, .. } = &target;
        let stages = Stages::new(&self.admission.node, task, name).map_err(Refusal::malformed)?;
        let message = MemberMessage::decode(&*sealed.unseal(&target.key(slot)?)?);
        let content = required("content", message.map_err(Refusal::malformed)?.content)?;

        let _client_permit = self.fairness.admit(population.row, slot)?;
        let _worker = self.workers.acquire().await;
        let sender = self.admission.senders(task, &[slot]).await?.active(slot)?;
        stages.check_not_barred(&self.admission.node.pool(), sender).await?;
        let intake = self.admission.round(task, name).await?;
        let existing_round = || intake.id().ok_or_else(|| Refusal::unknown_round(name));
        match content {
            Content::Hello(hello) => {
                let round = intake.open(&[sender.identity]).await?;
                let turn = stages.poll_stage(round, sender, &population.descriptor, hello).await;
                if let Err(Error::Refused(refusal)) = &turn
                    && matches!(refusal.reason, Reason::LeftOut | Reason::RoundClosed)
                {
                    let mut db = self.admission.node.pool().acquire().await?;
                    stages.note_outsider(&mut db, round, slot).await?;
                }
                return turn;
            }
            Content::Piece(piece) => stages.store_piece(existing_round()?, slot, piece).await?,
            Content::Answer(answer) => {
                let is_last = stages.store_answer(existing_round()?, sender, answer).await?;
                if is_last {
                    self.round_waker.wake();
                }
            }
        }
        Ok(None)
    }
}
