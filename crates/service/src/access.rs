use heli_api::{Reason, Refusal};
use heli_crypto::{Canonical, Digest};
use subtle::ConstantTimeEq;
use tonic::Request;

const MIN_TOKEN_CHARS: usize = 32;

/// Decides who may administer this server.
pub(crate) struct Access {
    operator: Digest,
}

impl Access {
    pub(crate) fn new(operator_token: &str) -> anyhow::Result<Self> {
        anyhow::ensure!(
            operator_token.len() >= MIN_TOKEN_CHARS,
            "the operator token needs at least {MIN_TOKEN_CHARS} characters; try `openssl rand -hex 32`"
        );
        Ok(Self { operator: hash(operator_token) })
    }

    pub(crate) fn require_operator<T>(&self, request: &Request<T>) -> Result<(), Refusal> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        match header.and_then(|header| header.strip_prefix("Bearer ")) {
            Some(token) if hash(token).0.ct_eq(&self.operator.0).into() => Ok(()),
            _ => Err(Refusal::new(Reason::InvalidToken, "this call needs the operator's token")),
        }
    }
}

fn hash(token: &str) -> Digest {
    Canonical::new("token").bytes(token).digest()
}
