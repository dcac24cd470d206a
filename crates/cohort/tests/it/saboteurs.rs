//! The tests are members who send wrong shares or false complaints, alone or with the aggregator.

use heli_api::proto::Complaint;
use heli_api::proto::Stage::{self, *};
use heli_cohort::Misconduct::{OutOfOrder, WrongShare};
use heli_cohort::{Fault, Finding, MemberState, Unopened, roster_digest};
use heli_crypto::Canonical;
use heli_group::{Point, Scalar};
use heli_vector::Keystream;

use crate::cohort::{Cohort, SCHEMES, check_of, key};

const SABOTEUR: usize = 6;

/// A complaint about `dealer` that opens nothing.
pub(crate) fn undisclosed(dealer: usize) -> Complaint {
    Complaint { dealer: dealer as u32, disclosure: Vec::new() }
}

fn guilty(position: usize, fault: Fault) -> [Finding; 1] {
    [Finding { position, fault }]
}

fn hash_to_scalar(from: Canonical) -> Scalar {
    let mut wide = [0; 64];
    Keystream::new(&from.digest().0).fill_bytes(&mut wide);
    Scalar::from_bytes_mod_order_wide(&wide)
}

impl Cohort {
    /// A small cohort in which everyone has answered `stage`, and no one has checked it.
    fn having_dealt(scheme: &str, stage: Stage) -> Self {
        let [shared, mut checked] = Self::shared_and_checked(scheme);
        if stage == Share {
            return shared;
        }
        checked.run(Upload, 0..7);
        checked
    }

    fn envelope_mut(&mut self, stage: Stage, dealer: usize, recipient: usize) -> &mut [u8] {
        let size = self.size();
        let all = &mut self.reply(stage, dealer).answer.envelopes;
        let length = all.len() / size;
        &mut all[recipient * length..][..length]
    }

    /// Has `member` answer the check of `stage`, and returns its complaints.
    fn complaints(&mut self, stage: Stage, member: usize) -> Vec<Complaint> {
        self.bent(check_of(stage), member, |_| {}).unwrap();
        self.reply(check_of(stage), member).answer.complaints.clone()
    }

    /// Gives the saboteur's envelope from `stage` another dealing key, and signs it as if `secret`
    /// were that key's. Its share then decrypts to junk.
    fn rekey(&mut self, stage: Stage, recipient: usize, dealing_key: &[u8], secret: Scalar) {
        let roster = roster_digest(&self.task, &self.roster);
        let round = Canonical::new("cohort round").bytes(self.task.digest()).bytes(roster);
        let round = round.bytes(self.name.as_str()).number(self.number).digest();
        let purpose = match stage {
            Share if self.has_masks() => Canonical::new("escrow share").bytes(round),
            Share => Canonical::new("key share").bytes(roster),
            _ => Canonical::new("seed share").bytes(round).bytes([1; 7]),
        };
        let own = Canonical::new("exchange key").bytes(self.task.digest());
        let own = hash_to_scalar(own.bytes(key(SABOTEUR).as_bytes()));

        let envelope = self.envelope_mut(stage, SABOTEUR, recipient);
        let (signed, signature) = envelope.split_at_mut(envelope.len() - 64);
        signed[..32].copy_from_slice(dealing_key);
        let nonce = Scalar::from(99u8);
        let statement = Canonical::new("envelope signature").bytes(purpose.digest());
        let statement = statement.number(SABOTEUR as u64).number(recipient as u64);
        let statement = statement.bytes(Point::mul_base(&own).encode()).bytes(signed);
        let challenge = hash_to_scalar(statement.bytes(Point::mul_base(&nonce).encode()));
        let response = nonce + challenge * own + challenge * challenge * secret;
        signature.copy_from_slice(&[challenge.to_bytes(), response.to_bytes()].concat());
    }

    /// Gives the saboteur a row of its own making, and so another secret with every peer.
    fn change_pair_secrets(&mut self) {
        let row_field = [&[3 << 3 | 2, 32][..], &[1; 32]].concat();
        let saved = [&self.seats[SABOTEUR].encode()[..], &row_field].concat();
        self.seats[SABOTEUR] = MemberState::decode(&saved).unwrap();
    }
}

#[test]
fn a_wrong_envelope_is_laid_at_its_dealer_and_the_round_goes_on() {
    for (scheme, stage) in SCHEMES.into_iter().flat_map(|own| [(own, Share), (own, Upload)]) {
        let mut cohort = Cohort::having_dealt(scheme, stage);
        let check = check_of(stage);
        *cohort.envelope_mut(stage, SABOTEUR, 0).last_mut().unwrap() ^= 1;
        cohort.rekey(stage, 1, &Point::mul_base(&Scalar::ONE).encode(), Scalar::ONE);
        assert_eq!(cohort.complaints(stage, 0), [undisclosed(SABOTEUR)]);
        assert_ne!(cohort.complaints(stage, 1)[0], undisclosed(SABOTEUR));
        for victim in 0..2 {
            assert_eq!(cohort.judge(check, victim), guilty(SABOTEUR, Fault::Envelope));
        }

        // An aggregator that keeps the saboteur gets no further with its victims.
        let next = heli_cohort::stage_after(cohort.plan(), check).unwrap();
        assert_eq!(cohort.bent(next, 0, |_| {}), Err(WrongShare(SABOTEUR)));
        cohort.replies.remove(&(stage, SABOTEUR));
        cohort.run(check, 2..6);
        if stage == Upload {
            cohort.run(Sign, 0..6);
        } else if cohort.has_masks() {
            cohort.up_to_reveal(0..6);
        } else {
            cohort.roster.members.pop();
            cohort.replies.clear();
            cohort.up_to_reveal(0..6);
        }
        cohort.run(Reveal, 0..6);
        assert_eq!(cohort.open(), Ok(cohort.plain_sum()), "{scheme} {stage:?}");
    }
}

#[test]
fn commitments_that_are_not_of_one_secret_are_caught_on_arrival() {
    for (scheme, stage) in [("masks", Share), ("masks", Upload), ("joye-libert", Share)] {
        let honest = Cohort::having_dealt(scheme, stage);
        let is_key = scheme == "joye-libert";
        // A key's envelope commits to a share and to a pair's number. Any other starts with its secret's commitment.
        let parts = if is_key { [32..288, 288..544] } else { [0..32, 32..64] };
        for (part, recipient) in parts.into_iter().flat_map(|part| [(part.clone(), 0), (part, 5)]) {
            let of_another = honest.envelope(stage, 2, recipient).unwrap();
            for wrong in [&of_another[part.clone()], &vec![0; part.len()]] {
                let mut cohort = honest.clone();
                cohort.envelope_mut(stage, SABOTEUR, recipient)[part.clone()]
                    .copy_from_slice(wrong);
                assert_eq!(cohort.judge(stage, SABOTEUR), guilty(SABOTEUR, Fault::Commitments));
            }
        }
    }
}

#[test]
fn a_false_complaint_is_laid_at_its_maker() {
    for (scheme, stage) in SCHEMES.into_iter().flat_map(|own| [(own, Share), (own, Upload)]) {
        let mut cohort = Cohort::having_dealt(scheme, stage);
        let check = check_of(stage);
        cohort.run(check, [SABOTEUR]);
        for length in [0, 1, 96, 128] {
            let complaint = Complaint { dealer: 0, disclosure: vec![0; length] };
            cohort.reply(check, SABOTEUR).answer.complaints = vec![complaint, undisclosed(1)];
            assert_eq!(cohort.judge(check, SABOTEUR), guilty(SABOTEUR, Fault::FalseComplaint));
        }
        cohort.reply(check, SABOTEUR).answer.complaints = vec![undisclosed(u32::MAX as usize)];
        assert_eq!(cohort.judge(check, SABOTEUR), []);
    }
}

/// The shares are those of one secret, but that secret would not cancel if the member dropped out.
#[test]
fn a_joye_libert_member_cannot_share_another_key_than_its_own() {
    let mut cohort = Cohort::small("joye-libert");
    cohort.change_pair_secrets();
    cohort.run(Share, 0..7);
    assert_eq!(cohort.complaints(Share, 0).len(), 1);
    assert_eq!(cohort.judge(CheckShares, 0), guilty(SABOTEUR, Fault::Envelope));

    // Its own complaints have true disclosures, which show that the others' envelopes are right.
    assert_eq!(cohort.complaints(Share, SABOTEUR).len(), 6);
    assert_eq!(cohort.judge(CheckShares, SABOTEUR), guilty(SABOTEUR, Fault::FalseComplaint));

    // Nor does it help if a friend keeps silent.
    cohort.reply(CheckShares, 0).answer.complaints.clear();
    assert_eq!(cohort.judge(CheckShares, 0), guilty(0, Fault::Pair));
}

/// A threshold of disclosures would give a secret of the victim, so the aggregator tries every member.
#[test]
fn no_complaint_opens_an_envelope_that_the_aggregator_has_changed() {
    for (scheme, stage) in [("masks", Share), ("masks", Upload), ("joye-libert", Share)] {
        let honest = Cohort::having_dealt(scheme, stage);
        let length = honest.envelope(stage, 0, 0).unwrap().len();
        let in_each_part = [0, 40, length - 70, length - 40, length - 9].into_iter().cycle();
        let mut cohort = honest.clone();
        for (member, byte) in (1..7).zip(in_each_part) {
            cohort.envelope_mut(stage, 0, member)[byte] ^= 2;
            assert_eq!(cohort.complaints(stage, member), [undisclosed(0)], "{scheme} {byte}");
            assert_eq!(cohort.bent(check_of(stage), member, |_| {}), Err(OutOfOrder));
        }
    }
}

/// A disclosure is the recipient's secret times the dealing key. With the victim's dealing key that
/// would open the victim's envelope, and with its exchange key it would give a pair's secret.
#[test]
fn no_complaint_discloses_what_a_colluder_did_not_know() {
    for (scheme, stage) in [("masks", Share), ("masks", Upload), ("joye-libert", Share)] {
        let mut cohort = Cohort::having_dealt(scheme, stage);
        let secret = Scalar::from(5u8);
        let known = Point::mul_base(&secret);
        let point = |bytes: &[u8]| Point::decode(bytes.first_chunk().unwrap()).unwrap();
        let of_victim = point(&cohort.envelope(stage, 0, 1).unwrap());
        let exchange_key = point(&cohort.roster.members[0].exchange_key);
        let copies = [of_victim, of_victim + known, exchange_key, exchange_key + known];
        for (member, copy) in (1..).zip(copies) {
            cohort.rekey(stage, member, &copy.encode(), secret);
            assert_eq!(cohort.complaints(stage, member), [undisclosed(SABOTEUR)]);
        }
        cohort.rekey(stage, 5, &known.encode(), secret);
        let foreseen = point(&cohort.roster.members[5].exchange_key) * secret;
        assert_eq!(point(&cohort.complaints(stage, 5)[0].disclosure), foreseen);
    }
}

#[test]
fn wrong_revealed_shares_are_passed_over_and_name_whoever_gave_them() {
    for scheme in SCHEMES {
        let mut cohort = Cohort::ready(scheme);
        cohort.up_to_reveal(0..7);
        cohort.run(Reveal, 0..7);
        // One is among the first five, which would do for a secret, and one is not.
        cohort.reply(Reveal, 0).answer.body[32 * 3] ^= 1;
        cohort.reply(Reveal, 6).answer.body[32 * 4] ^= 1;
        let opened = cohort.opened();
        assert_eq!(opened.totals, Ok(cohort.plain_sum()));
        assert_eq!(opened.findings, [0, 6].map(|liar| guilty(liar, Fault::RevealedShare)[0]));

        (1..3).for_each(|liar| cohort.reply(Reveal, liar).answer.body[32 * 3] ^= 1);
        assert_eq!(cohort.open(), Err(Unopened::Shares(3)));
    }
}

#[test]
fn an_edge_to_a_dropout_opens_while_either_end_is_honest() {
    let mut honest = Cohort::ready("masks");
    honest.up_to_reveal(0..6);
    // Member 0 is a neighbour of the dropout, and leaves before it can reveal their edge.
    honest.run(Reveal, 1..6);
    let after_commitments = 32 * honest.threshold();
    let after_shares = 32 * honest.size();
    for (stage, member, start, is_named) in [
        (Share, 6, after_commitments, false),
        (Upload, 0, after_commitments, true),
        (Upload, 1, after_commitments, true),
        (Reveal, 1, after_shares, true),
    ] {
        let mut cohort = honest.clone();
        cohort.reply(stage, member).answer.body[start..].fill(1);
        let opened = cohort.opened();
        assert_eq!(opened.totals, Ok(cohort.plain_sum()), "{stage:?} {member}");
        let expected = is_named.then(|| guilty(member, Fault::RevealedShare)[0]);
        assert_eq!(opened.findings, expected.as_slice());
    }
}

#[test]
fn a_wrong_stand_in_fails_its_proof_and_the_others_open_the_round() {
    let mut cohort = Cohort::new("joye-libert", 7, "length = 120\nbits = 16", 0);
    cohort.up_to_reveal(0..6);
    cohort.run(Reveal, 0..6);
    let honest = cohort.reply(Reveal, 0).clone();
    let mut forgeries = vec![honest.clone(); 4];
    forgeries[0].bulk[512 + 9] ^= 1;
    forgeries[1].bulk.rotate_left(512);
    forgeries[2].bulk.fill(0);
    *forgeries[3].answer.body.last_mut().unwrap() ^= 1;
    // This one's proof holds, but for the shares of another member.
    forgeries.push(cohort.reply(Reveal, 1).clone());
    for forgery in forgeries {
        *cohort.reply(Reveal, 0) = forgery;
        assert_eq!(cohort.judge(Reveal, 0), guilty(0, Fault::StandIn));
    }
    cohort.replies.remove(&(Reveal, 0));
    assert_eq!(cohort.open(), Ok(cohort.plain_sum()));
}
