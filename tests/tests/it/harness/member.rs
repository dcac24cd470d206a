//! A cohort's member whose messages a test sends, and may change first.

use std::sync::Arc;

use heli_api::proto::member_message::Content;
use heli_api::proto::{Answer, Member, MemberMessage, RelayRequest, Roster, Stage, Turn};
use heli_api::{Refusal, Role, SealedReport};
use heli_sdk::Vector;
use heli_sdk_core::{Device, Error, ReportId, RoundChoice};
use prost::Message;
use rand::thread_rng;

use super::{World, name};

/// A device in the task `model`.
pub(crate) struct HandMember<'a> {
    pub(crate) world: &'a World,
    pub(crate) device: Device,
    /// What its clock shows, if not the servers' time.
    pub(crate) clock: Option<u64>,
    /// How many made-up rounds it has shared in.
    rounds: u64,
}

impl<'a> HandMember<'a> {
    /// A device that has joined the population, and not yet the task.
    pub(crate) async fn registered(world: &'a World, subject: &str) -> Self {
        let mut device = Device::new(Arc::new(world.config.clone()), &mut thread_rng());
        let mut joining = device.joining(&mut thread_rng()).unwrap();
        let request = joining.register_request(&world.credential(subject, Role::Decryptor));
        let registration = heli_api::call(world.decryptor.channel(), request).await.unwrap();
        joining.add_registration(registration).unwrap();
        let request = joining.enroll_request(&world.credential(subject, Role::Aggregator));
        let enrolment = heli_api::call(world.aggregator.channel(), request).await.unwrap();
        device.finish_registration(&joining, enrolment).unwrap();
        Self { world, device, clock: None, rounds: 0 }
    }

    pub(crate) async fn joined(world: &'a World, subject: &str) -> Self {
        let mut member = Self::registered(world, subject).await;
        let requests = member.device.join_task_requests(world.task()).unwrap().unwrap();
        let mut responses = Vec::new();
        for (server, request) in world.servers().into_iter().zip(requests) {
            responses.push(heli_api::call(server.channel(), request).await.unwrap());
        }
        member.device.finish_joining_task(world.task(), responses, &mut thread_rng()).unwrap();
        member
    }

    /// Renews its certificate, if that is due.
    pub(crate) async fn renew(&mut self) -> Result<(), Refusal> {
        let due = self.device.renewal("model", RoundChoice::Named("next".into()), self.now());
        let Some(mut renewal) = due.unwrap() else { return Ok(()) };
        let request = renewal.requests.remove(0);
        let response = heli_api::call(self.world.decryptor.channel(), request).await?;
        assert!(response.row.is_empty());
        self.device.finish_renewal("model", &[response], &mut thread_rng()).unwrap();
        Ok(())
    }

    fn now(&self) -> u64 {
        self.clock.unwrap_or(self.world.now())
    }

    /// Its line in a roster, as its hello tells the aggregator.
    pub(crate) fn line(&self) -> Member {
        let mut line = None;
        self.altered(&self.hello("next"), |content| {
            if let Content::Hello(hello) = content {
                line = hello.member.take();
            }
        });
        line.unwrap()
    }

    /// Has it share in a new round, with a roster that the aggregator has made up.
    pub(crate) fn share_with(&mut self, members: &[Member], population: u64) -> Result<(), Error> {
        let number = self.rounds + 1;
        let roster = Roster { nonce: vec![number as u8], members: members.into(), population };
        let turn =
            Turn { stage: Stage::Share.into(), number, roster: Some(roster), ..Turn::default() };
        self.messages(&number.to_string(), &turn, &Vector::new([0]))?;
        self.rounds = number;
        Ok(())
    }

    pub(crate) fn slot(&self) -> u32 {
        self.device.keys().unwrap().slot
    }

    /// Its sealed hello for `round`.
    pub(crate) fn hello(&self, round: &str) -> Vec<u8> {
        let round = RoundChoice::Named(round.into());
        self.device.poll_stage("model", round, None, &mut thread_rng()).unwrap().hello.unwrap()
    }

    /// Its sealed messages for `turn`: any pieces, and then the answer.
    pub(crate) fn messages(
        &mut self,
        round: &str,
        turn: &Turn,
        vector: &Vector,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let id = ReportId { task: self.world.task().digest(), round: name(round) };
        let now = self.now();
        let messages =
            self.device.take_turn("model", &id, turn, Some(vector), now, &mut thread_rng());
        messages.map(Option::unwrap)
    }

    pub(crate) async fn relay(&self, sealed: &[u8]) -> Result<Option<Turn>, Refusal> {
        let request = RelayRequest { sealed: sealed.into() };
        Ok(heli_api::call(self.world.aggregator.channel(), request).await?.turn)
    }

    /// The message, changed and sealed again.
    pub(crate) fn altered(&self, sealed: &[u8], change: impl FnOnce(&mut Content)) -> Vec<u8> {
        let sealed = SealedReport::decode(sealed).unwrap();
        let key = &self.device.keys().unwrap().report_key;
        let mut message = MemberMessage::decode(&*sealed.unseal(key).unwrap()).unwrap();
        change(message.content.as_mut().unwrap());
        sealed.header.seal(key, &message.encode_to_vec(), &mut thread_rng())
    }

    /// The same, for a message that is an answer.
    pub(crate) fn altered_answer(
        &self,
        sealed: &[u8],
        change: impl FnOnce(&mut Answer),
    ) -> Vec<u8> {
        self.altered(sealed, |content| {
            let Content::Answer(answer) = content else { panic!("{content:?}") };
            change(answer);
        })
    }
}
