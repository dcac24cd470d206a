//! The tests are a team that runs every server, and so can certify whatever it likes.

use heli_api::proto::Member;
use heli_api::proto::Stage::{Share, Upload};
use heli_api::{MemberKey, Role};
use heli_cohort::{Misconduct, provide};

use crate::cohort::{Cohort, SCHEMES, key, server_key};

fn pin(cohort: &mut Cohort, members: impl Iterator<Item = usize>) {
    cohort.pinned = members.map(|own| MemberKey(key(own).verifying_key().to_bytes())).collect();
}

#[test]
fn servers_that_act_together_cannot_invent_a_member_or_swap_a_pinned_ones_key() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::small(scheme);
        pin(&mut cohort, 0..7);
        let invented = cohort.seat(20, 20).member();
        for position in 1..7 {
            let real = cohort.roster.members[position].clone();
            let mut swapped =
                Member { exchange_key: invented.exchange_key.clone(), ..real.clone() };
            let claim = real.certificates[0].clone();
            let answer = provide(&cohort.task, &swapped, claim, &server_key(Role::Decryptor), None);
            swapped.certificates = Vec::from_iter(answer.certificate);

            let mut offer = |member: &Member| {
                cohort.bent(Share, 0, |turn| {
                    turn.roster.as_mut().unwrap().members[position] = member.clone();
                })
            };
            assert_eq!(offer(&invented), Err(Misconduct::Unpinned(20)));
            let unsigned = Misconduct::Roster("has keys that their own device has not signed");
            assert_eq!(offer(&swapped), Err(unsigned));
        }
        cohort.run(Share, [0]);

        // Without pins, a certificate is all that a member asks for.
        cohort.pinned.clear();
        cohort.roster.members[6] = invented;
        cohort.run(Share, [1]);
    }
}

/// The certificates here say that the population is empty.
#[test]
fn the_pinned_members_count_as_the_population_whatever_the_servers_say() {
    let mut cohort = Cohort::small("masks");
    pin(&mut cohort, 0..60);
    let too_small = Misconduct::Roster("is too small for the population");
    assert_eq!(cohort.bent(Share, 0, |_| {}), Err(too_small));
    cohort.roster.population = 60;
    cohort.run(Share, [0]);
}

#[test]
fn a_standing_cohort_ends_when_one_of_its_members_is_no_longer_pinned() {
    let mut cohort = Cohort::new("joye-libert", 4, "length = 3\nbits = 16", 0);
    cohort.deal(Share, 0..4);
    cohort.next_round();
    pin(&mut cohort, 0..3);
    let unpinned = Misconduct::Roster("has a device that the client config no longer pins");
    assert_eq!(cohort.bent(Upload, 0, |_| {}), Err(unpinned));
}
