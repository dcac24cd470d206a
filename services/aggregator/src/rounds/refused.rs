//! What becomes of a frozen round whose release a decryptor refuses.

use heli_api::Reason;
use heli_api::limits::RELEASE_SECONDS;
use heli_service::{CLOCK_SKEW, Clock};
use heli_task::Window;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    /// If it can still take reports.
    Reopen,
    Abandon,
}

/// `None` if the round stays frozen and is asked for again. That is the rule, since the decryptor
/// may have released this set, and then it is the only one to ask for.
///
/// `is_unused` says that no earlier decryptor has released the round.
pub(crate) fn fate(
    reason: Reason,
    window: &Window,
    is_unused: bool,
    clock: &Clock,
) -> Option<Fate> {
    let now = clock.unix_seconds();
    match reason {
        Reason::TooFewParticipants if is_unused => Some(Fate::Reopen),
        Reason::TooFewParticipants => Some(Fate::Abandon),
        // More reports may make a manual round the same set as before. A scheduled one can take
        // none, and waits in case the decryptor's operator allows the overlap.
        Reason::OverlappingSet if is_unused && window.closes_at.is_none() => Some(Fate::Reopen),
        // Both servers now say that it was frozen early. The margin is for a late copy of the
        // request, which must arrive before the round's end or not at all.
        Reason::RoundNotEnded if is_unused && now + 2 * CLOCK_SKEW < window.ends_at => {
            Some(Fate::Reopen)
        }
        // The decryptor's clock alone does not end a round.
        Reason::RoundExpired => {
            let deadline = window.closes_at? + RELEASE_SECONDS;
            let has_expired = now + CLOCK_SKEW > deadline && clock.is_sure_of(RELEASE_SECONDS);
            has_expired.then_some(Fate::Abandon)
        }
        Reason::NoRoundsLeft => Some(Fate::Abandon),
        // With the second, it was released for another set, which a restore of this server has lost.
        Reason::RoundBarred | Reason::AlreadyReleased => Some(Fate::Abandon),
        _ => None,
    }
}
