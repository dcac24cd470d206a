//! An aggregator's signed application to a decryptor, for one population.

use ed25519_dalek::{Signer, SigningKey};
use heli_crypto::Canonical;
use prost::Message;

use crate::field::is_signed_by;
use crate::proto::{ApplyRequest, PopulationApplication};
use crate::{Descriptor, Reason, Refusal, fixed, name, remark, required};

impl PopulationApplication {
    /// The most bytes in an owner's note, and in the operator's reply.
    pub const MAX_NOTE_BYTES: usize = 1000;

    /// Makes the request, with the signature of the descriptor's aggregator.
    pub fn sign(&self, invitation_code: String, aggregator: &SigningKey) -> ApplyRequest {
        let application = self.encode_to_vec();
        let signature = aggregator.sign(signed(&application, &invitation_code).as_ref()).to_vec();
        ApplyRequest { application, invitation_code, signature }
    }

    /// Reads a request, and checks its fields and its signature.
    ///
    /// The signature keeps a stranger from applying for another's population with a token of its own.
    pub fn verify(request: &ApplyRequest) -> Result<Self, Refusal> {
        let application = Self::decode(&*request.application)
            .map_err(|error| Refusal::invalid(format!("application: {error}")))?;
        name("name", &application.name)?;
        remark("note", &application.note, Self::MAX_NOTE_BYTES)?;
        fixed::<32>("release_token_hash", &application.release_token_hash)?;
        let aggregator = application.descriptor()?.aggregator.signing_key;
        let signed = signed(&request.application, &request.invitation_code);
        if !is_signed_by(&aggregator, &signed, &request.signature) {
            let message = "the application is not signed by its population's aggregator";
            return Err(Refusal::new(Reason::InvalidSignature, message));
        }
        Ok(application)
    }

    /// Its descriptor, checked.
    pub fn descriptor(&self) -> Result<Descriptor, Refusal> {
        required("population_descriptor", self.population_descriptor.clone())?.try_into()
    }
}

fn signed(application: &[u8], invitation_code: &str) -> Canonical {
    Canonical::new("population application").bytes(application).bytes(invitation_code)
}
