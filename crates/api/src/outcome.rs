use heli_task::Outcome;

use crate::{Refusal, name, proto};

impl From<Outcome> for proto::Outcome {
    fn from(
        Outcome { round, participants, dropouts, weight, totals, sealed_totals, decryptors }: Outcome,
    ) -> Self {
        Self {
            round: round.to_string(),
            participants,
            dropouts,
            weight,
            totals,
            sealed_totals,
            decryptors,
        }
    }
}

impl TryFrom<proto::Outcome> for Outcome {
    type Error = Refusal;

    fn try_from(message: proto::Outcome) -> Result<Self, Refusal> {
        let proto::Outcome {
            round,
            participants,
            dropouts,
            weight,
            totals,
            sealed_totals,
            decryptors,
        } = message;
        Ok(Self {
            round: name("round", &round)?,
            participants,
            dropouts,
            weight,
            totals,
            sealed_totals,
            decryptors,
        })
    }
}
