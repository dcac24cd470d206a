//! What a member checks and sends in each stage, once its state has found the turn to be in order.

use std::iter;

use ed25519_dalek::{Signer, SigningKey};
use heli_api::proto::{Complaint, Stage, Turn};
use heli_group::Scalar;
use rand_core::CryptoRngCore;
use zeroize::Zeroizing;

use crate::dealing::{Dealing, complaint_context};
use crate::envelope::{self, Contents, Envelope};
use crate::masks::edge_pad;
use crate::roster::all_hold;
use crate::round::Scheme;
use crate::saved::Peers;
use crate::shamir::{self, Polynomial};
use crate::{Misconduct, Reply, Round, schnorr};

/// One member's view of a round, from which it answers a stage.
pub(crate) struct StageResponder<'a> {
    pub(crate) round: &'a Round,
    pub(crate) peers: &'a Peers,
    pub(crate) exchange_secret: &'a Scalar,
    /// By position, who had shared, as the member was told when it uploaded.
    pub(crate) sharers: &'a [bool],
    /// The uploaders, once it has signed them.
    pub(crate) signed: &'a [bool],
}

/// What a member keeps of the envelopes that it has checked, by their dealers' positions.
///
/// It has no bytes for a dealer whose envelope was missing or wrong.
pub(crate) struct Kept {
    pub(crate) shares: Vec<Vec<u8>>,
    /// For the escrow keys of masks, the pad that goes with each.
    pub(crate) edge_pads: Vec<Vec<u8>>,
}

impl StageResponder<'_> {
    pub(crate) fn share(&self, rng: &mut impl CryptoRngCore) -> Reply {
        let peers = self.peers;
        let dealing = Dealing::new(self.round, Stage::Share, &[]);
        match &self.round.scheme {
            Scheme::Masks(masks) => {
                let key = Polynomial::random(self.round.shape.threshold, rng);
                let body = [key.commitments(), masks.escrow(peers, key.secret())].concat();
                Reply::new(self.deal(&dealing, &key, rng), body, Vec::new())
            }
            Scheme::JoyeLibert(scheme) => {
                let dealing_secret = Zeroizing::new(Scalar::random(rng));
                let shares = scheme.key_shares(peers, rng);
                let commit =
                    |peer, share: &[u8]| scheme.key_commitment(share, peers.pair_secret(peer));
                let envelopes = self.seal(&dealing, &dealing_secret, shares, commit, rng);
                Reply::new(envelopes, Vec::new(), Vec::new())
            }
        }
    }

    /// The envelopes with each position's share of `polynomial`. Its secret is the dealing's too.
    fn deal(
        &self,
        dealing: &Dealing,
        polynomial: &Polynomial,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let shares = polynomial.shares().take(self.peers.count());
        let shares = shares.map(|share| Zeroizing::new(share.into())).collect();
        let commit = |_, share: &[u8]| shamir::commit(&shamir::scalar_at(share, 0)).into();
        self.seal(dealing, polynomial.secret(), shares, commit, rng)
    }

    /// Puts each position's share in an envelope. With checks, `commit` gives that envelope's commitment.
    fn seal(
        &self,
        dealing: &Dealing,
        dealing_secret: &Scalar,
        shares: Vec<Zeroizing<Vec<u8>>>,
        commit: impl Fn(usize, &[u8]) -> Vec<u8>,
        rng: &mut impl CryptoRngCore,
    ) -> Vec<u8> {
        let purpose = dealing.purpose();
        if !self.round.shape.has_checks {
            return self.peers.seal(purpose, shares.into_iter(), rng);
        }
        let contents = iter::zip(0.., shares)
            .map(|(peer, share)| Contents { commitment: commit(peer, &share), share });
        envelope::seal_all(self.peers, self.exchange_secret, dealing_secret, purpose, contents, rng)
    }

    /// Opens the envelopes that were dealt in the `checked` stage, and complains of the wrong ones.
    pub(crate) fn check(
        &self,
        checked: Stage,
        envelopes: &[Vec<u8>],
        rng: &mut impl CryptoRngCore,
    ) -> Result<(Reply, Kept), Misconduct> {
        let peers = self.peers;
        let dealing = Dealing::new(self.round, checked, self.sharers);
        let is_whole =
            |bytes: &Vec<u8>| [0, dealing.format().envelope_len()].contains(&bytes.len());
        if envelopes.len() != peers.count() || !envelopes.iter().all(is_whole) {
            return Err(Misconduct::WrongList);
        }
        let has_pads = checked == Stage::Share && dealing.keys_of.is_none();
        let none = vec![Vec::new(); peers.count()];
        let mut kept = Kept { shares: none.clone(), edge_pads: none };
        let mut reply = Reply::new(Vec::new(), Vec::new(), Vec::new());
        let mut complain = |dealer: usize, disclosure| {
            reply.answer.complaints.push(Complaint { dealer: dealer as u32, disclosure });
        };
        for (dealer, bytes) in envelopes.iter().enumerate() {
            let Some(envelope) = Envelope::parse(bytes, dealing.format()) else { continue };
            let address = dealing.address(dealer, peers.own());
            let dealer_key = peers.exchange_key(dealer);
            // The aggregator may have changed an honest dealer's envelope, so nothing is disclosed.
            let Some(dealing_key) = envelope.signed_key(address, dealer_key) else {
                complain(dealer, Vec::new());
                continue;
            };
            let shared = Zeroizing::new(dealing_key * *self.exchange_secret);
            let share = envelope.open(address, &shared);
            if !dealing.is_right(&envelope, &share, peers.pair_secret(dealer)) {
                let bases = dealing.disclosed_bases(dealing_key, dealer_key);
                let context = complaint_context(address);
                complain(dealer, schnorr::disclose(self.exchange_secret, &bases, context, rng));
                continue;
            }
            kept.shares[dealer] = share.to_vec();
            if has_pads {
                kept.edge_pads[dealer] = edge_pad(&shared).to_bytes().into();
            }
        }
        Ok((reply, kept))
    }

    pub(crate) fn upload(
        &self,
        sharers: &[bool],
        words: &[u64],
        prepared: Option<&[u8]>,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Reply, Misconduct> {
        let shape = self.round.shape;
        let peers = self.peers;
        assert_eq!(words.len(), shape.words, "an upload needs its words");
        self.check_set(sharers, &vec![true; peers.count()])?;
        self.check_kept(sharers, &peers.first_shares)?;
        let words = &shape.encoding.with_noise(words, rng);
        let seed = Polynomial::random(shape.threshold, rng);
        let (edges, bulk) = match &self.round.scheme {
            Scheme::Masks(masks) => masks.upload(peers, sharers, seed.secret(), words),
            Scheme::JoyeLibert(_) if sharers.contains(&false) => return Err(Misconduct::WrongList),
            Scheme::JoyeLibert(scheme) => {
                (Vec::new(), scheme.upload(peers, seed.secret(), words, prepared))
            }
        };
        let envelopes = self.deal(&Dealing::new(self.round, Stage::Upload, sharers), &seed, rng);
        Ok(Reply::new(envelopes, [seed.commitments(), edges].concat(), bulk))
    }

    pub(crate) fn sign(
        &self,
        device: &SigningKey,
        uploaders: &[bool],
    ) -> Result<Reply, Misconduct> {
        self.check_set(uploaders, self.sharers)?;
        self.check_kept(uploaders, &self.peers.seed_shares)?;
        let signature = device.sign(self.round.shape.view([self.sharers, uploaders]).as_ref());
        Ok(Reply::new(Vec::new(), signature.to_vec(), Vec::new()))
    }

    /// Gives its share of each uploader's seed. For every other member it gives what cancels their masks, and never both.
    pub(crate) fn reveal(
        &self,
        turn: &Turn,
        rng: &mut impl CryptoRngCore,
    ) -> Result<Reply, Misconduct> {
        let peers = self.peers;
        self.check_set(&turn.uploaders, self.sharers)?;
        let mut shares = vec![[0; shamir::BYTES]; peers.count()];
        let seeds = Dealing::new(self.round, Stage::Upload, self.sharers);
        for peer in (0..peers.count()).filter(|peer| turn.uploaders[*peer]) {
            shares[peer].copy_from_slice(&self.share_from(
                peer,
                &seeds,
                &peers.seed_shares,
                turn,
            )?);
        }
        if matches!(self.round.scheme, Scheme::Masks(_)) {
            self.check_agreement(turn, rng)?;
        }

        let is_dropout = |peer: &usize| self.sharers[*peer] && !turn.uploaders[*peer];
        let dropouts = Vec::from_iter((0..peers.count()).filter(is_dropout));
        let firsts = Dealing::new(self.round, Stage::Share, &[]);
        let first_share = |peer: &usize| self.share_from(*peer, &firsts, &peers.first_shares, turn);
        let first_shares: Vec<_> = dropouts.iter().map(first_share).collect::<Result<_, _>>()?;
        match &self.round.scheme {
            Scheme::Masks(masks) => {
                for (peer, share) in iter::zip(&dropouts, first_shares) {
                    shares[*peer].copy_from_slice(&share);
                }
                let body = [shares.concat(), masks.edge_shares(peers, &dropouts)].concat();
                Ok(Reply::new(Vec::new(), body, Vec::new()))
            }
            Scheme::JoyeLibert(scheme) => {
                let stand_in = scheme.stand_in(peers.own(), &first_shares, rng);
                let body = [shares.concat(), stand_in.proof].concat();
                Ok(Reply::new(Vec::new(), body, stand_in.blocks))
            }
        }
    }

    /// Its share from `dealer`: the one that it has `kept` from a check, or without checks the turn's.
    fn share_from(
        &self,
        dealer: usize,
        dealing: &Dealing,
        kept: &[Vec<u8>],
        turn: &Turn,
    ) -> Result<Zeroizing<Vec<u8>>, Misconduct> {
        let length = dealing.format().share;
        if !self.round.shape.has_checks {
            return self.peers.open(dealing.purpose(), dealer, &turn.envelopes, length);
        }
        let share = kept.get(dealer).filter(|share| share.len() == length);
        share.cloned().map(Zeroizing::new).ok_or(Misconduct::WrongShare(dealer))
    }

    /// Refuses to go on with a dealer whose envelope it has not had, or has complained of.
    fn check_kept(&self, dealers: &[bool], kept: &[Vec<u8>]) -> Result<(), Misconduct> {
        if !self.round.shape.has_checks {
            return Ok(());
        }
        let is_missing = |peer: &usize| dealers[*peer] && kept.get(*peer).is_none_or(Vec::is_empty);
        (0..dealers.len()).find(is_missing).map_or(Ok(()), |peer| Err(Misconduct::WrongShare(peer)))
    }

    fn check_agreement(&self, turn: &Turn, rng: &mut impl CryptoRngCore) -> Result<(), Misconduct> {
        let shape = self.round.shape;
        let peers = self.peers;
        let view = shape.view([self.sharers, self.signed]);
        let signers =
            (0..peers.count()).zip(&turn.signatures).filter(|(_, signature)| !signature.is_empty());
        let signed = signers
            .clone()
            .map(|(peer, signature)| (peers.device_key(peer), view.clone(), &signature[..]));
        let is_agreed = turn.uploaders == self.signed
            && signers.count() >= shape.threshold
            && all_hold(signed, rng);
        is_agreed.then_some(()).ok_or(Misconduct::SplitView)
    }

    /// With a threshold left in all, a member's neighbours cannot have lost more than the graph allows for.
    fn check_set(&self, set: &[bool], within: &[bool]) -> Result<(), Misconduct> {
        let is_within = set.len() == within.len()
            && set.iter().zip(within).all(|(inner, outer)| inner <= outer);
        if !is_within || set.get(self.peers.own()) != Some(&true) {
            return Err(Misconduct::WrongList);
        }
        let found = set.iter().filter(|is_in| **is_in).count();
        let threshold = self.round.shape.threshold;
        (found >= threshold).then_some(()).ok_or(Misconduct::TooFew { found, threshold })
    }
}
