//! Self-service: an owner whose population keeps to the published terms is served without the operator.

mod candidate;
mod operator;
mod sign_up;

pub(crate) use self::operator::IntakeHandler;
pub(crate) use self::sign_up::SignUpHandler;
