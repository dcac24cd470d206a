//! A descriptor as a protobuf message, which is also how servers store it.

use heli_task::{Budget, Edition, Epsilon, Floor, InvalidSetting, Span};

use super::checks::invalid_setting;
use super::{Descriptor, KeyHolder};
use crate::{Admission, Refusal, fixed, proto, required};

impl TryFrom<proto::Descriptor> for Descriptor {
    type Error = Refusal;

    fn try_from(message: proto::Descriptor) -> Result<Self, Refusal> {
        let admission = Admission::try_from(message.admission)?;
        let floor = read_floor(&message).map_err(invalid_setting)?;
        let required_claims = message.required_claims.into_iter();
        let further_decryptors = message.further_decryptors.into_iter();
        let descriptor = Self {
            nonce: fixed("nonce", &message.nonce)?,
            admission,
            issuer: message.issuer,
            subject_claim: Some(message.subject_claim).filter(|claim| !claim.is_empty()),
            required_claims: required_claims
                .map(|claim| (claim.name, claim.values.into_iter().collect()))
                .collect(),
            floor,
            budget: message.budget.map(Budget::try_from).transpose().map_err(invalid_setting)?,
            max_silence: message.max_silence.map(Span::new).transpose().map_err(invalid_setting)?,
            aggregator: read_holder(required("aggregator", message.aggregator)?)?,
            decryptor: read_holder(required("decryptor", message.decryptor)?)?,
            further_decryptors: further_decryptors.map(read_holder).collect::<Result<_, _>>()?,
        };
        descriptor.check()?;
        Ok(descriptor)
    }
}

fn read_floor(message: &proto::Descriptor) -> Result<Floor, InvalidSetting> {
    Ok(Floor {
        edition: message.floor_edition.map_or(Ok(Edition::V1), Edition::try_from)?,
        min_participants: message.min_participants,
        max_dropout: message.max_dropout.try_into()?,
        max_epsilon: message.max_epsilon.map(Epsilon::try_from).transpose()?,
        allow_exact: message.allow_exact,
        min_coverage: message.min_coverage.try_into()?,
    })
}

impl TryFrom<i32> for Admission {
    type Error = Refusal;

    fn try_from(number: i32) -> Result<Self, Refusal> {
        match proto::Admission::try_from(number) {
            Ok(proto::Admission::Unspecified) => Ok(Self::Independent),
            Ok(proto::Admission::Open) => Ok(Self::Open),
            Ok(proto::Admission::Owner) => Ok(Self::Owner),
            Err(_) => Err(Refusal::invalid("this release does not know the admission")),
        }
    }
}

impl From<Admission> for proto::Admission {
    fn from(admission: Admission) -> Self {
        match admission {
            Admission::Independent => Self::Unspecified,
            Admission::Open => Self::Open,
            Admission::Owner => Self::Owner,
        }
    }
}

impl TryFrom<proto::Budget> for Budget {
    type Error = InvalidSetting;

    fn try_from(message: proto::Budget) -> Result<Self, InvalidSetting> {
        Ok(Self {
            epsilon: message.epsilon.try_into()?,
            delta: message.delta.try_into()?,
            period: Span::new(message.period)?,
        })
    }
}

impl From<Budget> for proto::Budget {
    fn from(budget: Budget) -> Self {
        Self { epsilon: budget.epsilon.into(), delta: budget.delta.into(), period: budget.period.0 }
    }
}

fn read_holder(message: proto::KeyHolder) -> Result<KeyHolder, Refusal> {
    let signing_key = fixed("signing_key", &message.signing_key)?;
    Ok(KeyHolder { signing_key, audience: message.audience })
}

impl From<Descriptor> for proto::Descriptor {
    fn from(descriptor: Descriptor) -> Self {
        let holder = |KeyHolder { signing_key, audience }| proto::KeyHolder {
            signing_key: signing_key.into(),
            audience,
        };
        let admission = proto::Admission::from(descriptor.admission);
        let required_claims = descriptor.required_claims.into_iter();
        let floor = descriptor.floor;
        Self {
            nonce: descriptor.nonce.into(),
            admission: admission.into(),
            issuer: descriptor.issuer,
            subject_claim: descriptor.subject_claim.unwrap_or_default(),
            required_claims: required_claims
                .map(|(name, values)| proto::RequiredClaim { name, values: Vec::from_iter(values) })
                .collect(),
            min_participants: floor.min_participants,
            max_dropout: floor.max_dropout.into(),
            max_epsilon: floor.max_epsilon.map(f64::from),
            floor_edition: (!floor.edition.is_v1()).then_some(floor.edition.into()),
            allow_exact: floor.allow_exact,
            min_coverage: floor.min_coverage.into(),
            budget: descriptor.budget.map(proto::Budget::from),
            max_silence: descriptor.max_silence.map(|span| span.0),
            aggregator: Some(holder(descriptor.aggregator)),
            decryptor: Some(holder(descriptor.decryptor)),
            further_decryptors: descriptor.further_decryptors.into_iter().map(holder).collect(),
        }
    }
}
