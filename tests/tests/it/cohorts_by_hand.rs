//! A member that writes its own messages, and a server that passes one on.

use std::sync::Arc;

use heli_api::Reason::*;
use heli_api::proto::member_message::Content;
use heli_api::proto::*;
use heli_api::{Refusal, Role};
use heli_sdk_core::Device;

use crate::harness::{Cohort, HandMember, Service, World, reason};

async fn join(server: &Service, request: &JoinTaskRequest) -> Result<JoinTaskResponse, Refusal> {
    heli_api::call(server.channel(), request.clone()).await
}

#[tokio::test]
async fn a_provider_gives_a_row_only_to_its_device() {
    let world = World::with_task(&Cohort::task("masks", 3)).await;
    let ann = HandMember::registered(&world, "ann").await.device;
    let bob = HandMember::registered(&world, "bob").await.device;
    let [for_aggregator, own] = &ann.join_task_requests(world.task()).unwrap().unwrap()[..] else {
        panic!()
    };
    let answer = join(&world.decryptor, own).await.unwrap();
    assert_eq!(join(&world.decryptor, own).await.unwrap(), answer);
    assert_ne!(join(&world.aggregator, for_aggregator).await.unwrap().row, answer.row);

    let other_task = own.task_definition.replace("= 32", "= 31");
    for (request, expected) in [
        (for_aggregator.clone(), InvalidSignature),
        (JoinTaskRequest { slot: bob.keys().unwrap().slot, ..own.clone() }, InvalidSignature),
        (JoinTaskRequest { exchange_key: vec![0; 32], ..own.clone() }, InvalidSignature),
        (JoinTaskRequest { task_definition: other_task, ..own.clone() }, InvalidSignature),
        (JoinTaskRequest { slot: 99, ..own.clone() }, NotEnrolled),
    ] {
        assert_eq!(reason(join(&world.decryptor, &request).await), expected);
    }
    world.admin.revoke_client(Role::Decryptor, "ann").await.unwrap();
    assert_eq!(reason(join(&world.decryptor, own).await), ClientRevoked);
}

#[tokio::test]
async fn the_relay_stores_only_whole_answers_that_others_would_accept() {
    let cohort = Cohort::new("masks", 3).await;
    let world = &cohort.world;
    let mut ann = HandMember::joined(world, "ann").await;
    let hello = ann.hello("r");

    let other_key = ann.altered(&hello, |content| {
        let Content::Hello(Hello { member: Some(member), .. }) = content else { panic!() };
        member.exchange_key[0] ^= 1;
    });
    assert_eq!(reason(ann.relay(&other_key).await), InvalidTicket);
    assert_eq!(reason(ann.relay(&hello[..hello.len() - 1]).await), InvalidSeal);
    assert_eq!(ann.relay(&hello).await, Ok(None));
    cohort.answer("r", Stage::Gather, 0..3).await;

    for &stage in &cohort.stages()[1..] {
        let turn = ann.relay(&hello).await.unwrap().unwrap();
        ann.messages("r", &turn, &cohort.vector(3)).unwrap();
        // As after a crash before sending, and with other values.
        ann.device = Device::restore(Arc::new(world.config.clone()), &ann.device.save()).unwrap();
        let mut pieces = ann.messages("r", &turn, &cohort.vector(99)).unwrap();
        let answer = pieces.pop().unwrap();
        let refusal = async |change: fn(&mut Answer)| {
            reason(ann.relay(&ann.altered_answer(&answer, change)).await)
        };
        for piece in &pieces {
            assert_eq!(refusal(|_| {}).await, MalformedReport);
            for change in [
                |piece: &mut Piece| piece.index = u32::MAX,
                |piece: &mut Piece| piece.content.push(0),
            ] {
                let change = |content: &mut Content| {
                    if let Content::Piece(piece) = content {
                        change(piece)
                    }
                };
                assert_eq!(reason(ann.relay(&ann.altered(piece, change)).await), MalformedReport);
            }
            ann.relay(piece).await.unwrap();
        }
        assert_eq!(refusal(|answer| answer.body.push(0)).await, MalformedReport);
        assert_eq!(refusal(|answer| answer.envelopes.push(0)).await, MalformedReport);
        let too_many = |answer: &mut Answer| answer.complaints = vec![Complaint::default(); 5];
        assert_eq!(refusal(too_many).await, MalformedReport);
        assert_eq!(refusal(|answer| answer.roster_digest[0] ^= 1).await, StageOver);
        assert_eq!(refusal(|answer| answer.stage = 99).await, StageOver);
        if stage == Stage::Sign {
            assert_eq!(refusal(|answer| answer.body[0] ^= 1).await, InvalidSignature);
        }
        for _twice in 0..2 {
            ann.relay(&answer).await.unwrap();
        }
        assert_eq!(world.status("r").await.participants, 1);
        cohort.answer("r", stage, 0..3).await;
    }
    assert_eq!(cohort.totals("r").await, (4, 0, 10));
}
