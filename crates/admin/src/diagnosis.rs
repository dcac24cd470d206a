//! Says why a round has no result yet.

use heli_api::Reason;
use heli_api::proto::{Round, RoundState, Stage};
use heli_task::{Time, count, counted};

use crate::remedies;

/// The aggregator closes a round within seconds of its time.
const OVERDUE_SECONDS: u64 = 300;

/// What a round is waiting for.
pub struct Diagnosis {
    /// Whether it will not go on until someone acts, or a server comes back.
    pub is_stuck: bool,
    /// What holds it up.
    pub cause: String,
    /// What to do about that.
    pub remedy: String,
}

/// Explains a round at the time `now`, unless it is published.
pub fn diagnose(round: &Round, now: u64) -> Option<Diagnosis> {
    let has_failed = !round.last_error.is_empty();
    let (cause, remedy) = match round.state() {
        RoundState::Published | RoundState::Unspecified => return None,
        RoundState::Frozen | RoundState::Released if has_failed => return Some(of_failure(round)),
        RoundState::Open if !takes_new_clients(round) => return Some(of_stage(round)),
        RoundState::Open => return Some(of_open(round, now)),
        RoundState::Frozen => {
            ("The aggregator is asking the decryptor for the release.".into(), "Wait a moment.")
        }
        RoundState::Released => {
            let progress = round.search_percent.unwrap_or(0);
            (
                format!("The search for its totals is {progress}% through."),
                "Wait. It holds up no other round.",
            )
        }
        RoundState::Abandoned | RoundState::Missed => {
            (format!("It will never have a result: {}", round.last_error), "")
        }
    };
    Some(Diagnosis { is_stuck: false, cause, remedy: remedy.into() })
}

/// Whether an open round still takes new clients. A cohort's round goes on after it has gathered.
pub fn takes_new_clients(round: &Round) -> bool {
    matches!(round.stage(), Stage::Unspecified | Stage::Gather)
}

/// Explains a round whose cohort has gathered. Closing it does nothing, and it may outlast its window.
fn of_stage(round: &Round) -> Diagnosis {
    let stage = round.stage().name();
    let cause = match round.needed {
        0 => format!("Its {stage} stage has enough answers."),
        needed => format!("Its {stage} stage needs {}.", counted(needed, "more answer")),
    };
    let remedy = "Wait. A stage ends when all have answered, or after the task's `stage_timeout`.";
    Diagnosis { is_stuck: false, cause, remedy: remedy.into() }
}

fn of_failure(round: &Round) -> Diagnosis {
    // The stored text of a refusal has its reason's name.
    let named = Reason::all().filter(|reason| round.last_error.contains(reason.name()));
    let reason = named.max_by_key(|reason| reason.name().len()).unwrap_or_default();
    Diagnosis {
        is_stuck: true,
        cause: format!("Its last attempt failed: {}", round.last_error),
        remedy: remedies::for_link(reason, &round.last_error).into(),
    }
}

fn of_open(round: &Round, now: u64) -> Diagnosis {
    let is_scheduled = round.closes_at > 0;
    if is_scheduled && now > round.closes_at + OVERDUE_SECONDS {
        return Diagnosis {
            is_stuck: true,
            cause: format!("It should have closed at {}.", Time(round.closes_at)),
            remedy: "Read the aggregator's log, and check its clock with `heli doctor`.".into(),
        };
    }
    let mut cause = match round.needed {
        0 => "It has enough participants.".to_owned(),
        needed => format!("It needs {} before it can close.", counted(needed, "more participant")),
    };
    if let Some((reason, reports)) =
        round.refused.iter().max_by_key(|(reason, reports)| (**reports, *reason))
    {
        cause +=
            &format!(" The commonest refusal of its reports is {reason} ({}).", count(*reports));
    }
    let remedy = match (is_scheduled, round.needed) {
        (true, 0) => format!("It closes by itself at {}.", Time(round.closes_at)),
        (true, _) => {
            format!("If they have not come by {}, it is abandoned.", Time(round.closes_at))
        }
        (false, 0) if round.stage() == Stage::Gather => {
            "Close it to form a cohort now. A standing cohort first has the task's `stage_timeout` \
             to take its seats."
                .into()
        }
        (false, 0) => "Close it when you have all the reports that you want.".into(),
        (false, _) => "Wait for more reports, or abandon it.".into(),
    };
    Diagnosis { is_stuck: false, cause, remedy }
}
