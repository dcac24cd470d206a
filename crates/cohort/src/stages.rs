//! The order of a round's stages.

use heli_api::proto::Stage::{self, *};
use heli_task::CohortPlan;

/// The stages of a round that gathers a new cohort, in order.
pub fn stages(plan: &CohortPlan) -> &'static [Stage] {
    match (plan.has_masks(), plan.has_checks) {
        (true, true) => &[Gather, Share, CheckShares, Upload, CheckSeeds, Sign, Reveal],
        (true, false) => &[Gather, Share, Upload, Sign, Reveal],
        (false, true) => &[Gather, Share, CheckShares, Upload, CheckSeeds, Reveal],
        (false, false) => &[Gather, Share, Upload, Reveal],
    }
}

/// The stage that follows `stage`, unless that is the last.
pub fn stage_after(plan: &CohortPlan, stage: Stage) -> Option<Stage> {
    stages(plan).iter().copied().skip_while(|own| *own != stage).nth(1)
}

/// The stage that comes before `stage`, unless that is the first.
pub fn stage_before(plan: &CohortPlan, stage: Stage) -> Option<Stage> {
    stages(plan).iter().copied().rev().skip_while(|own| *own != stage).nth(1)
}
