//! Who holds a bearer token, and what it lets them do.

use heli_api::methods::Access;
use heli_api::proto::Scope;
use heli_api::{Reason, Refusal};
use heli_crypto::{Canonical, Digest};
use tonic::Request;
use zeroize::Zeroizing;

use crate::{Config, Error};

const MIN_TOKEN_CHARS: usize = 32;

/// The holder of a valid token.
#[derive(Clone)]
pub(crate) enum Caller {
    /// With the place of its token in the setting `operator_token`, from 0.
    Operator(usize),
    Tenant {
        population: Digest,
        name: String,
        scope: Scope,
        token_id: i64,
        holder: String,
    },
}

/// Proof that a call's token is valid, and has a scope that its method allows.
///
/// Only the message says which population a call is for, so the method must still check that.
#[derive(Clone)]
pub struct Grant {
    caller: Caller,
    scope: Scope,
}

impl Grant {
    /// Checks a caller against a method's row in the table of methods.
    pub(crate) fn new(caller: Caller, access: Access) -> Result<Self, Refusal> {
        let allowed = match access {
            Access::Owner(scopes) => scopes,
            Access::Peer => &[Scope::Release],
            Access::Operator | Access::Device | Access::Applicant => &[],
        };
        let scope = match caller {
            Caller::Operator(_) => Scope::Admin,
            Caller::Tenant { scope, .. } => scope,
        };
        let is_operators_own = matches!((&caller, access), (Caller::Operator(_), Access::Operator));
        if is_operators_own || allowed.contains(&scope) {
            return Ok(Self { caller, scope });
        }
        Err(match allowed.first() {
            Some(needed) => forbidden(*needed),
            None => Refusal::new(Reason::Forbidden, "this call needs the operator's token"),
        })
    }

    /// The grant that the request filter gave a call.
    pub fn of<T>(request: &Request<T>) -> Result<&Self, Error> {
        let grant = request.extensions().get();
        grant.ok_or_else(|| Error::Internal("a call went round the request filter".into()))
    }

    /// Refuses a token of another population, in the same words whether or not `population` exists.
    pub fn check_name(&self, population: &str) -> Result<(), Refusal> {
        match &self.caller {
            Caller::Operator(_) => Ok(()),
            Caller::Tenant { name, .. } if name == population => Ok(()),
            Caller::Tenant { .. } => Err(forbidden(self.scope)),
        }
    }

    /// The name of the token's population, unless the token is the operator's.
    pub(crate) fn population(&self) -> Option<&str> {
        match &self.caller {
            Caller::Operator(_) => None,
            Caller::Tenant { name, .. } => Some(name),
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.scope
    }

    /// Names the token for people, and shows nothing of its secret.
    pub(crate) fn token_name(&self) -> String {
        match &self.caller {
            Caller::Operator(0) => "the operator".into(),
            Caller::Operator(place) => format!("the operator (token {})", place + 1),
            Caller::Tenant { scope, token_id, holder, .. } if holder.is_empty() => {
                format!("{} token {token_id}", scope.name())
            }
            Caller::Tenant { scope, token_id, holder, .. } => {
                format!("{holder} ({} token {token_id})", scope.name())
            }
        }
    }

    /// Refuses any token but one of the population that has this id.
    pub fn check_id(&self, id: Digest) -> Result<(), Refusal> {
        match self.caller {
            Caller::Tenant { population, .. } if population == id => Ok(()),
            Caller::Tenant { .. } | Caller::Operator(_) => Err(forbidden(self.scope)),
        }
    }
}

fn forbidden(needed: Scope) -> Refusal {
    let message = format!("this call needs that population's {} token", needed.name());
    Refusal::new(Reason::Forbidden, message)
}

/// The hashes of the operator's tokens.
pub(crate) fn operator_tokens(config: &Config) -> anyhow::Result<Vec<Digest>> {
    let tokens = config.operator_tokens()?;
    let is_long = |token: &Zeroizing<String>| token.len() >= MIN_TOKEN_CHARS;
    anyhow::ensure!(
        tokens.iter().all(is_long),
        "an operator token needs at least {MIN_TOKEN_CHARS} characters"
    );
    Ok(tokens.iter().map(|token| token_hash(token)).collect())
}

/// The form in which a token is stored. Tokens are random and long, so a fast hash leaves nothing to guess.
pub fn token_hash(token: &str) -> Digest {
    Canonical::new("token").bytes(token).digest()
}
