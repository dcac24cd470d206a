//! The tests are the aggregator, and lie.

use heli_api::Role;
use heli_api::proto::Stage::*;
use heli_api::proto::{Member, Roster, Turn};
use heli_cohort::Misconduct::{
    self, OldRound, OutOfOrder, SplitView, TooFew, WrongList, WrongShare,
};
use heli_cohort::provide;

use crate::cohort::{Cohort, SCHEMES, server_key};
use crate::saboteurs::undisclosed;

#[test]
fn swapped_keys_and_made_up_rosters_are_refused() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::small(scheme);
        let other = cohort.seat(20, 20).member().clone();
        let twin = cohort.seat(21, 3).member().clone();
        let claim = other.certificates[0].clone();
        let own_word =
            provide(&cohort.task, &other, claim, &server_key(Role::Aggregator), None).certificate;
        let forged = Member { certificates: Vec::from_iter(own_word), ..other.clone() };
        let same_device = cohort.seat(2, 22).member().clone();
        let other_task =
            Cohort::new(scheme, 7, "length = 4\nbits = 16", 0).roster.members[1].clone();
        let mut refuses = |why: &str, bend: &dyn Fn(&mut Vec<Member>)| {
            let refusal =
                cohort.bent(Share, 0, |turn| bend(&mut turn.roster.as_mut().unwrap().members));
            assert!(refusal.unwrap_err().to_string().contains(why), "{why}");
        };
        refuses("not certified", &|members| {
            members[1].exchange_key.clone_from(&other.exchange_key)
        });
        refuses("not certified", &|members| members[1].device_key.clone_from(&other.device_key));
        refuses("not certified", &|members| members[1].certificates.clear());
        refuses("not certified", &|members| members.push(forged.clone()));
        refuses("not certified", &|members| members[1] = other_task.clone());
        refuses("not certified", &|members| members[1].certificates[0].issued_at += 1);
        refuses("not certified", &|members| members[1].certificates[0].population += 1);
        refuses("identity twice", &|members| members.push(twin.clone()));
        refuses("identity twice", &|members| members.push(members[1].clone()));
        refuses("a device twice", &|members| members.push(same_device.clone()));
        refuses("fewer or more", &|members| members.truncate(3));
        refuses("leaves this device out", &|members| members[0] = other.clone());
        cohort.up_to_reveal(0..7);

        let roster = Some(Roster { nonce: vec![1], ..cohort.roster.clone() });
        assert_eq!(cohort.bent(Reveal, 0, |turn| turn.roster = roster), Err(OutOfOrder));
    }
}

#[test]
fn a_standing_cohort_serves_only_while_its_certificates_last() {
    let mut cohort = Cohort::ready("joye-libert");
    cohort.next_round();
    cohort.now = 7 * heli_task::DAY;
    cohort.run(Upload, [0]);
    cohort.now += 1;
    let expired = Misconduct::Roster("has a certificate that has expired");
    assert_eq!(cohort.bent(Upload, 1, |_| {}), Err(expired));
    // One that has begun the round stays to its end.
    cohort.run(CheckSeeds, [0]);
}

#[test]
fn a_round_that_is_stalled_until_a_certificate_has_expired_gets_no_upload() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        cohort.now = 7 * heli_task::DAY + 1;
        let expired = Misconduct::Roster("has a certificate that has expired");
        assert_eq!(cohort.bent(Upload, 0, |_| {}), Err(expired));
    }
}

#[test]
fn with_masks_neither_side_of_a_split_view_reveals() {
    let mut cohort = Cohort::ready("masks");
    cohort.deal(Upload, 0..7);
    let hides_victim = |member| member < 3;
    for member in 0..7 {
        cohort.bent(Sign, member, |turn| turn.uploaders[6] = !hides_victim(member)).unwrap();
    }
    for member in 0..7 {
        let own_view = |turn: &mut Turn| turn.uploaders[6] = !hides_victim(member);
        assert_eq!(cohort.bent(Reveal, member, own_view), Err(SplitView));
        let own_signers_only = |turn: &mut Turn| {
            own_view(turn);
            (0..7)
                .filter(|signer| hides_victim(*signer) != hides_victim(member))
                .for_each(|signer| turn.signatures[signer].clear());
        };
        assert_eq!(cohort.bent(Reveal, member, own_signers_only), Err(SplitView));
    }
}

/// Its members cannot see the split. Each answers once, which leaves both sides short.
#[test]
fn with_joye_libert_neither_side_of_a_split_view_opens() {
    let mut cohort = Cohort::ready("joye-libert");
    cohort.up_to_reveal(0..7);
    let mut without_victim = cohort.clone();
    without_victim.replies.remove(&(Upload, 6));
    without_victim.run(Reveal, 0..3);
    cohort.seats[..3].clone_from_slice(&without_victim.seats[..3]);
    cohort.run(Reveal, 3..7);
    without_victim.seats.clone_from(&cohort.seats);
    for member in 0..7 {
        assert_eq!(cohort.bent(Reveal, member, |_| {}), Err(OutOfOrder));
        assert_eq!(without_victim.bent(Reveal, member, |_| {}), Err(OutOfOrder));
    }
    assert!(cohort.open().is_err() && without_victim.open().is_err());
}

#[test]
fn a_victim_that_was_told_its_neighbours_never_shared_is_not_unmasked() {
    let mut cohort = Cohort::ready("masks");
    cohort.bent(Upload, 0, |turn| turn.sharers[5..].fill(false)).unwrap();
    cohort.run(Upload, 1..7);
    for member in 1..7 {
        cohort.bent(CheckSeeds, member, |_| {}).unwrap();
        assert_eq!(cohort.reply(CheckSeeds, member).answer.complaints, [undisclosed(0)]);
        assert_eq!(cohort.bent(Sign, member, |_| {}), Err(WrongShare(0)));
    }
}

#[test]
fn shares_from_another_round_member_or_stage_are_refused() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        cohort.up_to_reveal(0..7);
        let last_round = cohort.envelope(Upload, 6, 0);
        cohort.next_round();
        if cohort.has_masks() {
            cohort.deal(Share, 0..7);
        }
        cohort.run(Upload, 0..7);
        let others = [
            cohort.envelope(Upload, 6, 1),
            cohort.envelope(Upload, 0, 6),
            cohort.envelope(Share, 6, 0),
            None,
        ];
        for replayed in others.into_iter().chain([last_round]) {
            let mut cohort = cohort.clone();
            let replay = |turn: &mut Turn| turn.envelopes[6] = replayed.unwrap_or_default();
            // A share of a long-term key is refused for its length already.
            if cohort.bent(CheckSeeds, 0, replay) == Err(WrongList) {
                assert!(!cohort.has_masks());
                continue;
            }
            let next = if cohort.has_masks() { Sign } else { Reveal };
            assert_eq!(cohort.bent(next, 0, |_| {}), Err(WrongShare(6)));
        }
    }
}

#[test]
fn no_member_gives_its_shares_of_both_of_a_victims_secrets() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        cohort.up_to_reveal(0..7);
        let call_it_a_dropout = |turn: &mut Turn| turn.uploaders[6] = false;
        if cohort.has_masks() {
            assert_eq!(cohort.bent(Reveal, 0, call_it_a_dropout), Err(SplitView));
            assert_eq!(cohort.bent(Sign, 0, call_it_a_dropout), Err(OutOfOrder));
        }
        cohort.run(Reveal, [0]);
        assert_eq!(cohort.bent(Reveal, 0, call_it_a_dropout), Err(OutOfOrder));
    }
}

#[test]
fn a_round_is_answered_once_and_only_after_the_last() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::small(scheme);
        cohort.next_round();
        cohort.up_to_reveal(0..7);
        assert_eq!(cohort.bent(Upload, 0, |_| {}), Err(OutOfOrder));
        assert_eq!(cohort.bent(Upload, 0, |turn| turn.number += 1), Err(OldRound));
        cohort.name = "another".parse().unwrap();
        for (stage, number) in [(Share, 2), (Upload, 2), (Upload, 1)] {
            assert_eq!(cohort.bent(stage, 0, |turn| turn.number = number), Err(OldRound));
        }
    }
}

#[test]
fn too_few_members_and_lists_that_do_not_fit_are_refused() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        let too_few: Result<(), Misconduct> = Err(TooFew { found: 4, threshold: 5 });
        assert_eq!(cohort.bent(Upload, 0, |turn| turn.sharers[4..].fill(false)), too_few);
        cohort.run(Upload, 0..4);
        assert_eq!(cohort.bent(CheckSeeds, 0, |turn| turn.envelopes.clear()), Err(WrongList));
        cohort.run(CheckSeeds, [0]);
        let stage = if cohort.has_masks() { Sign } else { Reveal };
        assert_eq!(cohort.bent(stage, 0, |_| {}), too_few);
        cohort.run(Upload, 4..6);
        cohort.run(CheckSeeds, [1]);
        assert_eq!(cohort.bent(stage, 0, |turn| turn.uploaders[0] = false), Err(WrongList));
        assert_eq!(cohort.bent(stage, 0, |turn| turn.uploaders.push(true)), Err(WrongList));
        assert_eq!(cohort.bent(stage, 0, |turn| turn.uploaders.clear()), Err(WrongList));

        let count_a_dropout = |turn: &mut Turn| turn.uploaders[6] = true;
        assert_eq!(cohort.bent(stage, 1, count_a_dropout), Err(WrongShare(6)));
    }
}
