//! A key holder's signed release.

use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, EncodedCommitment, Key, KeyCommitment, Mask, Noise, Round};
use rand_core::CryptoRngCore;
use thiserror::Error;

use crate::field::is_signed_by;
use crate::proto::ReleaseResponse;
use crate::{Descriptor, ReleaseRequest, Role};

#[derive(Debug, Error)]
#[error("the {author}'s release is wrong: {problem}")]
pub struct WrongRelease {
    author: Role,
    problem: String,
}

impl WrongRelease {
    /// Its proof holds, for another key than the sum of the shares that its author gave out.
    pub fn other_key(author: Role) -> Self {
        Self { author, problem: "it is not for the shares of the participants".into() }
    }
}

impl ReleaseRequest {
    /// See [`Round::release`].
    pub fn answer(
        &self,
        key_sum: &Key,
        noise: &Noise,
        author: &SigningKey,
        rng: &mut impl CryptoRngCore,
    ) -> ReleaseResponse {
        let mut answer = ReleaseResponse {
            release: self.task.round(&self.round).release(key_sum, &self.set, noise, rng),
            commitment: key_sum.commit().encode().0.into(),
            signature: Vec::new(),
        };
        self.sign_answer(&mut answer, author);
        answer
    }

    pub fn sign_answer(&self, answer: &mut ReleaseResponse, author: &SigningKey) {
        answer.signature = author.sign(self.signed_answer(answer).as_ref()).to_vec();
    }

    /// The caller must still compare the commitment with those of the participants' shares.
    pub fn verify_answer(
        &self,
        round: &Round,
        answer: &ReleaseResponse,
        (population, author): (&Descriptor, Role),
        rng: &mut impl CryptoRngCore,
    ) -> Result<(KeyCommitment, Mask), WrongRelease> {
        let wrong = |problem: String| WrongRelease { author, problem };
        let key = &population.holder(author).signing_key;
        if !is_signed_by(key, &self.signed_answer(answer), &answer.signature) {
            return Err(wrong("it is not signed by that server, for this round and set".into()));
        }
        let commitment = answer.commitment.as_slice().try_into().ok();
        let commitment = (commitment.and_then(|bytes| EncodedCommitment(bytes).decode().ok()))
            .ok_or_else(|| WrongRelease::other_key(author))?;
        let mask = Mask::verify(round, &commitment, &self.set, &answer.release, rng);
        Ok((commitment, mask.map_err(|error| wrong(error.to_string()))?))
    }

    fn signed_answer(&self, answer: &ReleaseResponse) -> Canonical {
        Canonical::new("release")
            .bytes(self.task.digest())
            .bytes(self.round.as_str())
            .bytes(self.set.digest())
            .bytes(&answer.commitment)
            .bytes(&answer.release)
    }
}
