//! A key holder's signed release.

use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::{Canonical, Digest, EncodedCommitment, Key, KeyCommitment, Mask, Noise, Round};
use heli_vector::lattice::{Parameters, Release};
use rand_core::CryptoRngCore;
use thiserror::Error;

use crate::field::is_signed_by;
use crate::proto::ReleaseResponse;
use crate::{Descriptor, ReleaseRequest, Role};

/// Why a decryptor's release cannot be used.
#[derive(Debug, Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum WrongRelease {
    /// The signature does not hold. Whoever passed the release on may be at fault.
    #[error("a release is forged: the {0} has not signed it for this round")]
    Forged(Role),
    #[error("the {0}'s release is wrong: {1}")]
    Invalid(Role, String),
    /// The proof holds, but for another key than the sum of the shares that its author gave out.
    #[error("the {0}'s release is wrong: it is not for the shares of the participants")]
    OtherKey(Role),
}

impl ReleaseRequest {
    /// See [`Round::release`].
    pub fn answer(
        &self,
        round: &Round,
        key_sum: &Key,
        noise: &Noise,
        author: &SigningKey,
        rng: &mut impl CryptoRngCore,
    ) -> ReleaseResponse {
        let mut answer = ReleaseResponse {
            release: round.release(key_sum, &self.set, noise, rng),
            commitment: key_sum.commit().encode().0.into(),
            ..ReleaseResponse::default()
        };
        self.sign_answer(&mut answer, author);
        answer
    }

    /// Signs a key holder's release for a vector. Nothing proves it right until the sum is opened.
    pub fn answer_for_vector(&self, release: &Release, author: &SigningKey) -> ReleaseResponse {
        let mut answer =
            ReleaseResponse { release: release.encode(), ..ReleaseResponse::default() };
        self.sign_answer(&mut answer, author);
        answer
    }

    /// Checks the signatures and the size of a release for a vector, and reads it.
    pub fn vector_release_in(
        &self,
        answer: &ReleaseResponse,
        parameters: &Parameters,
        (population, author): (&Descriptor, Role),
    ) -> Result<Release, WrongRelease> {
        self.check_signatures(answer, (population, author))?;
        Release::decode(parameters, &answer.release)
            .map_err(|error| WrongRelease::Invalid(author, error.to_string()))
    }

    /// Signs a release. For an audited task it also signs the root of the reports.
    pub fn sign_answer(&self, answer: &mut ReleaseResponse, author: &SigningKey) {
        answer.signature = author.sign(self.signed_answer(answer).as_ref()).to_vec();
        if let Some(root) = self.reports {
            let signed = signed_reports(&self.task.digest().0, self.round.as_str(), &root.0);
            answer.reports_signature = author.sign(signed.as_ref()).to_vec();
        }
    }

    fn check_signatures(
        &self,
        answer: &ReleaseResponse,
        (population, author): (&Descriptor, Role),
    ) -> Result<(), WrongRelease> {
        let key = &population.holder(author).signing_key;
        let has_reports = |root: Digest| {
            is_signed_by(
                key,
                &signed_reports(&self.task.digest().0, self.round.as_str(), &root.0),
                &answer.reports_signature,
            )
        };
        let is_signed = is_signed_by(key, &self.signed_answer(answer), &answer.signature)
            && self.reports.is_none_or(has_reports);
        is_signed.then_some(()).ok_or(WrongRelease::Forged(author))
    }

    /// The caller must still compare the commitment with those of the participants' shares.
    pub fn verify_answer(
        &self,
        round: &Round,
        answer: &ReleaseResponse,
        (population, author): (&Descriptor, Role),
        rng: &mut impl CryptoRngCore,
    ) -> Result<(KeyCommitment, Mask), WrongRelease> {
        self.check_signatures(answer, (population, author))?;
        let commitment = answer.commitment.as_slice().try_into().ok();
        let commitment = (commitment.and_then(|bytes| EncodedCommitment(bytes).decode().ok()))
            .ok_or(WrongRelease::OtherKey(author))?;
        let mask = Mask::verify(round, &commitment, &self.set, &answer.release, rng);
        Ok((commitment, mask.map_err(|error| WrongRelease::Invalid(author, error.to_string()))?))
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

/// A decryptor answers once for a round, so it signs one list of reports. The log alone could
/// show a client a second entry for the round, which an auditor with an earlier checkpoint never sees.
pub(crate) fn signed_reports(task: &[u8], round: &str, root: &[u8]) -> Canonical {
    Canonical::new("reports").bytes(task).bytes(round).bytes(root)
}
