//! Members who send wrong shares or false complaints, among members who use the SDK.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use heli_api::proto::member_message::Content;
use heli_api::proto::{Complaint, RoundState, Stage, Turn};
use heli_api::{Reason, Refusal};
use heli_crypto::Canonical;
use heli_sdk::{Error, Vector};
use heli_sdk_core::Device;

use crate::harness::{Cohort, HandMember, SCHEMES, World};

const OTHER_KEY: [u8; 32] = [7; 32];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    /// It changes a byte of each envelope's share, so the signatures fail.
    Garble(Stage),
    /// It changes the commitment in one envelope.
    Miscommit(Stage),
    /// It encrypts one share of its seed to another key, and signs that envelope properly.
    Misaddress,
    /// It complains of an envelope that is right.
    Slander(Stage),
    /// It reveals a wrong share of a seed.
    Misreveal,
    /// It changes a block of its stand-in.
    WrongStandIn,
}

struct Saboteur<'a> {
    member: HandMember<'a>,
    sabotage: Sabotage,
    /// The exchange key of the roster's first member.
    victim_key: Vec<u8>,
    cohort_size: usize,
}

impl Saboteur<'_> {
    /// Answers the stage that the round is in, if it has a turn.
    async fn advance(&mut self, round: &str) -> Result<(), Refusal> {
        let Some(turn) = self.member.relay(&self.member.hello(round)).await? else { return Ok(()) };
        if let Some(roster) = &turn.roster {
            self.victim_key.clone_from(&roster.members[0].exchange_key);
            self.cohort_size = roster.members.len();
        }
        let victim_key = self.victim_key.clone();
        match (self.sabotage, turn.stage()) {
            (Sabotage::Misaddress, Stage::Upload) => self.swap_key(&victim_key, &OTHER_KEY),
            (Sabotage::Misaddress, Stage::CheckSeeds) => self.swap_key(&OTHER_KEY, &victim_key),
            _ => {}
        }
        for message in self.member.messages(round, &turn, &Vector::new([0, 0, 0])).unwrap() {
            self.member.relay(&self.member.altered(&message, |own| self.spoil(&turn, own))).await?;
        }
        Ok(())
    }

    fn spoil(&self, turn: &Turn, content: &mut Content) {
        let stage = turn.stage();
        match (self.sabotage, content) {
            (Sabotage::Garble(own), Content::Answer(answer)) if own == stage => {
                let length = answer.envelopes.len() / self.cohort_size;
                answer.envelopes.chunks_mut(length).for_each(|envelope| envelope[length - 70] ^= 1);
            }
            (Sabotage::Miscommit(own), Content::Answer(answer)) if own == stage => {
                answer.envelopes[40] ^= 1;
            }
            (Sabotage::Slander(own), Content::Answer(answer)) if own == stage => {
                answer.complaints.insert(0, Complaint { dealer: 0, disclosure: Vec::new() });
            }
            (Sabotage::Misreveal, Content::Answer(answer)) if stage == Stage::Reveal => {
                answer.body[0] ^= 1;
            }
            (Sabotage::WrongStandIn, Content::Piece(piece)) if stage == Stage::Reveal => {
                piece.content[9] ^= 1;
            }
            _ => {}
        }
    }

    /// Overwrites an exchange key in the device's saved state.
    fn swap_key(&mut self, old: &[u8], new: &[u8]) {
        let mut saved = self.member.device.save();
        let start = saved.windows(32).position(|bytes| bytes == old).unwrap();
        saved[start..][..32].copy_from_slice(new);
        let config = Arc::new(self.member.world.config.clone());
        let (content, checksum) = saved.split_last_chunk_mut().unwrap();
        let sealed = Canonical::new("device state").bytes(config.population.id()).bytes(content);
        *checksum = sealed.digest().0;
        self.member.device = Device::restore(config, &saved).unwrap();
    }
}

/// `honest` devices, which have the lowest slots, in a task with room for `saboteurs` more.
async fn cohort_of(scheme: &str, honest: usize, saboteurs: usize) -> Cohort {
    let room = format!("max_clients = {}", honest + saboteurs + 1);
    let task = Cohort::task(scheme, 3).replace("max_clients = 12", &room);
    Cohort::living_in(World::with_task(&task).await, honest).await
}

async fn saboteurs<'a>(world: &'a World, sabotages: &[Sabotage]) -> Vec<Saboteur<'a>> {
    let mut saboteurs = Vec::new();
    for (number, &sabotage) in sabotages.iter().enumerate() {
        let member = HandMember::joined(world, &format!("saboteur-{number}")).await;
        saboteurs.push(Saboteur { member, sabotage, victim_key: Vec::new(), cohort_size: 0 });
    }
    saboteurs
}

/// Everyone answers each stage, the saboteurs first. No stage may have to wait for its deadline.
async fn run_round(cohort: &Cohort, saboteurs: &mut [Saboteur<'_>], round: &str) {
    for _ in 0..20 {
        for saboteur in &mut *saboteurs {
            if let Err(refusal) = saboteur.advance(round).await {
                assert!([Reason::MemberBarred, Reason::RoundClosed].contains(&refusal.reason));
            }
        }
        let advance = async |device| {
            cohort.advance(round, device).await.unwrap();
        };
        stream::iter(0..cohort.devices.len()).for_each_concurrent(2, advance).await;
        if cohort.world.status(round).await.state() != RoundState::Open {
            return;
        }
    }
    panic!("the round is stuck in {:?}", cohort.stage(round).await);
}

async fn assert_barred(cohort: &Cohort, saboteurs: &mut [Saboteur<'_>], round: &str) {
    let named = BTreeSet::from_iter(cohort.world.status(round).await.excluded_slots);
    assert_eq!(named, saboteurs.iter().map(|saboteur| saboteur.member.slot()).collect());
    for saboteur in saboteurs {
        let refusal = saboteur.advance("later").await.unwrap_err();
        let cause = match saboteur.sabotage {
            Sabotage::Garble(_) | Sabotage::Misaddress => "it sent an envelope",
            Sabotage::Miscommit(_) => "its commitments",
            Sabotage::Slander(_) => "it complained",
            Sabotage::Misreveal => "it revealed",
            Sabotage::WrongStandIn => "its stand-in",
        };
        assert_eq!(refusal.reason, Reason::MemberBarred);
        assert!(refusal.message.contains(cause), "{:?}: {}", saboteur.sabotage, refusal.message);
    }
}

/// Five saboteurs, each with another trick, are barred. The honest members get their sum.
async fn outlast_five_saboteurs(scheme: &str, honest: usize) -> Cohort {
    let cohort = cohort_of(scheme, honest, 5).await;
    let sabotages = [
        Sabotage::Garble(Stage::Share),
        Sabotage::Miscommit(Stage::Share),
        Sabotage::Slander(Stage::CheckShares),
        Sabotage::Misaddress,
        Sabotage::Slander(Stage::CheckSeeds),
    ];
    let mut saboteurs = saboteurs(&cohort.world, &sabotages).await;
    run_round(&cohort, &mut saboteurs, "1").await;
    let (participants, _, sum) = cohort.totals("1").await;
    assert_eq!((participants, sum), (honest as u64, (1..=honest as u64).sum()));
    assert_barred(&cohort, &mut saboteurs, "1").await;
    drop(saboteurs);
    cohort
}

#[tokio::test]
async fn masks_go_on_without_saboteurs_and_the_next_round_does_not_wait_for_them() {
    let cohort = outlast_five_saboteurs("masks", 7).await;
    let twin = cohort.device("saboteur-0", 99).await;
    // A device that returns while its identity has no other becomes that identity's first.
    let alone = sqlx::query("UPDATE slots SET first_slot = slot");
    alone.execute(&cohort.world.aggregator.database().await).await.unwrap();
    let twin = twin.advance("model", Some("2"), None).await;
    assert!(matches!(twin, Err(Error::Refused { reason, .. }) if reason == "MEMBER_BARRED"));
    run_round(&cohort, &mut [], "2").await;
    assert_eq!(cohort.totals("2").await, (7, 0, 28));
}

#[tokio::test]
async fn joye_libert_goes_on_without_saboteurs_and_gathers_the_next_cohort_without_them() {
    let cohort = outlast_five_saboteurs("joye-libert", 5).await;
    run_round(&cohort, &mut [], "2").await;
    assert_eq!(cohort.totals("2").await, (5, 0, 15));
}

/// As Flower does, it ends each stage once it has called on every member.
#[tokio::test]
async fn a_driven_round_goes_on_when_an_eviction_makes_the_others_share_again() {
    let cohort = cohort_of("joye-libert", 4, 1).await;
    let mut saboteurs = saboteurs(&cohort.world, &[Sabotage::Miscommit(Stage::Share)]).await;
    let mut next = Some(Stage::Gather);
    while let Some(stage) = next {
        let _ = saboteurs[0].advance("1").await;
        for device in 0..4 {
            cohort.advance("1", device).await.unwrap();
        }
        // One member polls by itself, and so may answer the next stage before the driver's call.
        cohort.advance("1", 0).await.unwrap();
        next = cohort.end_stage("1", stage).await;
    }
    assert_eq!(cohort.totals("1").await, (4, 0, 10));
    assert_barred(&cohort, &mut saboteurs, "1").await;
}

/// Their vectors are in the sum by the time that they lie.
#[tokio::test]
async fn a_wrong_share_or_stand_in_at_the_end_is_passed_over_and_bars_its_sender() {
    let cohort = cohort_of("joye-libert", 7, 3).await;
    let sabotages =
        [Sabotage::Miscommit(Stage::Upload), Sabotage::Misreveal, Sabotage::WrongStandIn];
    let mut saboteurs = saboteurs(&cohort.world, &sabotages).await;
    run_round(&cohort, &mut saboteurs, "1").await;
    assert_eq!(cohort.totals("1").await, (9, 1, 28));
    assert_barred(&cohort, &mut saboteurs, "1").await;
}

#[tokio::test]
#[ignore = "it is the same at full size, and slow"]
async fn a_hundred_members_outlast_five_saboteurs_with_masks() {
    outlast_five_saboteurs("masks", 95).await;
}

#[tokio::test]
#[ignore = "it takes minutes"]
async fn a_hundred_members_outlast_five_saboteurs_with_joye_libert() {
    outlast_five_saboteurs("joye-libert", 95).await;
}

#[tokio::test]
async fn a_member_that_garbles_every_share_of_its_seed_is_barred_and_stops_no_round() {
    for scheme in SCHEMES {
        let cohort = cohort_of(scheme, 4, 1).await;
        let mut saboteurs = saboteurs(&cohort.world, &[Sabotage::Garble(Stage::Upload)]).await;
        run_round(&cohort, &mut saboteurs, "1").await;
        assert_eq!(cohort.totals("1").await, (4, 1, 10));
        assert_barred(&cohort, &mut saboteurs, "1").await;
        run_round(&cohort, &mut [], "2").await;
        assert_eq!(cohort.totals("2").await, (4, 0, 10));
    }
}
