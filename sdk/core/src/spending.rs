//! A device's account of its privacy budget. No server is trusted with it.
//!
//! Each report must fit the budget twice, in every run of steps as long as the budget's period.
//!
//! 1. It is [reserved](Spending::reserve) when it is made, in the step of the device's own clock.
//!    While that clock is right, this alone keeps the budget, whatever the servers do.
//! 2. It is [paid](Spending::pay) before it is first sent, in a step that the decryptors' signed time
//!    has reached. So a clock that is wrong, or that jumps, cannot refill the budget.
//!
//! A device that is offline can do the first and not the second. Its reports wait. If its clock
//! then turns out to be right, they are paid in the steps in which they were made.

use std::collections::BTreeSet;

use heli_crypto::Digest;
use heli_task::{Budget, Cost};

use crate::ReportId;
use crate::saved::{Charge, Spending, UnpaidReport};

/// The two clocks by which a charge has a step.
#[derive(Clone, Copy)]
enum Timeline {
    Own,
    Signed,
}

impl Spending {
    /// Takes every server's time at a join. Each is sealed to a fresh key, and so is not an old one.
    pub(crate) fn start(&mut self, budget: &Budget, times: &[u64]) {
        // One dishonest server must not gain budget. An early time would do that where the account
        // begins, and a late one where it goes on.
        let begins = self.signed_time == 0 || self.is_incomplete;
        let time = if begins { times.iter().max() } else { times.iter().min() };
        self.signed_time = self.signed_time.max(time.copied().unwrap_or_default());
        // The missing charges could have been anything, so the budget is empty for one period.
        if std::mem::take(&mut self.is_incomplete) {
            let step = self.signed_step(budget);
            self.charges.push(Charge::new(Cost::UNBOUNDED, step, step, None));
        }
    }

    /// Takes a time that every decryptor has signed. `now` is the device's own.
    pub(crate) fn learn_time(&mut self, budget: &Budget, signed_time: u64, now: u64) {
        // One wrong time from far ahead would stop the budget from renewing until it came. So the
        // device then goes by its own clock, unless that clock is known to be behind.
        let is_far_ahead = signed_time > now.saturating_add(budget.period.0);
        let is_own_clock_behind = now.saturating_add(budget.step()) < self.signed_time;
        let believed = if is_far_ahead && !is_own_clock_behind { now } else { signed_time };
        self.signed_time = self.signed_time.max(believed);

        // A wrong clock cannot say when the waiting reports were made, so they count from now on.
        if now.abs_diff(signed_time) > budget.step() {
            let step = self.signed_step(budget);
            for charge in self.charges.iter_mut().filter(|charge| charge.unpaid.is_some()) {
                charge.signed = step;
            }
        }
    }

    /// Whether a report of this `cost` could be [reserved](Self::reserve) at `now`.
    pub(crate) fn has_room(&self, budget: &Budget, cost: Cost, now: u64) -> bool {
        self.fits(budget, Timeline::Own, now / budget.step(), cost)
    }

    /// Sets `cost` aside for a report that is made at `now`, and returns whether it fits.
    pub(crate) fn reserve(&mut self, budget: &Budget, id: &ReportId, cost: Cost, now: u64) -> bool {
        let made = now / budget.step();
        self.forget_expired(budget, made);
        let fits = self.has_room(budget, cost, now);
        if fits {
            let earliest = self.signed_step(budget);
            self.charges.push(Charge::new(cost, made, earliest, Some(id.into())));
        }
        fits
    }

    /// Pays for a report unless that has been done, and returns whether it may be sent.
    pub(crate) fn pay(&mut self, budget: &Budget, id: &ReportId) -> bool {
        let report = Some(id.into());
        let Some(index) = self.charges.iter().position(|charge| charge.unpaid == report) else {
            return true;
        };
        let Charge { made, signed: earliest, .. } = self.charges[index];
        let cost = self.charges[index].cost();
        let latest = self.signed_step(budget);
        // It counts in the step in which it was made if that can be true, and otherwise now.
        let when_made = (earliest..=latest).contains(&made).then_some(made);
        let mut steps = when_made.into_iter().chain([latest]);
        let Some(step) = steps.find(|step| self.fits(budget, Timeline::Signed, *step, cost)) else {
            return false;
        };

        // Charges with the same steps become one, which keeps the account short.
        self.charges.remove(index);
        let is_alike = |other: &mut Charge| {
            other.unpaid.is_none() && (other.made, other.signed) == (made, step)
        };
        let alike: Cost = self.charges.extract_if(.., is_alike).map(|other| other.cost()).sum();
        self.charges.push(Charge::new(cost + alike, made, step, None));
        true
    }

    /// Gives back what was reserved for one report, and returns whether that has never left the device.
    pub(crate) fn cancel(&mut self, id: &ReportId) -> bool {
        let report = Some(id.into());
        self.charges.extract_if(.., |charge| charge.unpaid == report).count() > 0
    }

    /// Gives back what was reserved for reports that never left the device, and now never will.
    ///
    /// The charges of the tasks that `still_sends` stay.
    pub(crate) fn cancel_unpaid(&mut self, still_sends: impl Fn(&[u8]) -> bool) {
        self.charges
            .retain(|charge| charge.unpaid.as_ref().is_none_or(|report| still_sends(&report.task)));
    }

    /// Whether a report to `task` is reserved and not paid.
    pub(crate) fn owes(&self, task: Digest) -> bool {
        self.charges
            .iter()
            .filter_map(|charge| charge.unpaid.as_ref())
            .any(|report| report.task == task.0)
    }

    /// The epsilon that counts against the budget at `now`, by whichever clock gives more.
    pub(crate) fn epsilon_spent(&self, budget: &Budget, now: u64) -> f64 {
        let spent = |timeline, last: u64| {
            let first = last.saturating_sub(budget.steps() - 1);
            budget.epsilon_of(self.cost_from(budget, timeline, first))
        };
        let own = spent(Timeline::Own, now / budget.step());
        let signed = spent(Timeline::Signed, self.signed_step(budget));
        own.max(signed).min(budget.epsilon.into())
    }

    /// Whether every period that has `step` stays within the budget with `cost` added there.
    fn fits(&self, budget: &Budget, timeline: Timeline, step: u64, cost: Cost) -> bool {
        // The fullest of those periods starts at a charge, or at `step` itself.
        let charged = self.charges.iter().filter_map(|charge| charge.step(timeline));
        let starts = charged.filter(|start| *start < step && step - start < budget.steps());
        BTreeSet::from_iter(starts.chain([step]))
            .into_iter()
            .all(|start| budget.allows(self.cost_from(budget, timeline, start) + cost))
    }

    /// The cost of the period that starts with the step `first`.
    fn cost_from(&self, budget: &Budget, timeline: Timeline, first: u64) -> Cost {
        let period = first..first.saturating_add(budget.steps());
        let is_within =
            |charge: &&Charge| charge.step(timeline).is_some_and(|step| period.contains(&step));
        self.charges.iter().filter(is_within).map(Charge::cost).sum()
    }

    /// Drops the charges that can share a period with no report that is still to be reserved or paid.
    fn forget_expired(&mut self, budget: &Budget, own_step: u64) {
        let unpaid = self.charges.iter().filter(|charge| charge.unpaid.is_some());
        let earliest = unpaid.map(|charge| charge.signed).fold(self.signed_step(budget), u64::min);
        let is_over = |step: u64, now: u64| now.saturating_sub(step) >= budget.steps();
        self.charges.retain(|charge| {
            charge.unpaid.is_some()
                || !is_over(charge.made, own_step)
                || !is_over(charge.signed, earliest)
        });
    }

    /// The step that the signed time has reached.
    fn signed_step(&self, budget: &Budget) -> u64 {
        self.signed_time / budget.step()
    }
}

impl Charge {
    fn new(cost: Cost, made: u64, signed: u64, unpaid: Option<UnpaidReport>) -> Self {
        Self { rho: cost.rho, plain_millionths: cost.plain_millionths, made, signed, unpaid }
    }

    fn cost(&self) -> Cost {
        Cost { rho: self.rho, plain_millionths: self.plain_millionths }
    }

    /// Its step by one of the clocks. It has none by the signed time until it is paid.
    fn step(&self, timeline: Timeline) -> Option<u64> {
        match timeline {
            Timeline::Own => Some(self.made),
            Timeline::Signed => self.unpaid.is_none().then_some(self.signed),
        }
    }
}

impl From<&ReportId> for UnpaidReport {
    fn from(id: &ReportId) -> Self {
        Self { task: id.task.0.into(), round: id.round.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use heli_task::DAY;
    use rand_chacha::ChaCha8Rng;
    use rand_core::{RngCore, SeedableRng};

    use super::*;

    const BUDGET: &Budget = &Budget::DEFAULT;
    /// Four of these fill the budget.
    const COST: Cost = Cost { rho: 0.5, plain_millionths: 1e6 };
    const JOINED: u64 = 20_000 * DAY + DAY / 2;

    /// A device that tries to report whenever it is asked.
    struct Eager {
        spending: Spending,
        made: u64,
        waiting: Vec<ReportId>,
    }

    impl Eager {
        fn new() -> Self {
            let mut spending = Spending::default();
            // One of the servers would have the account begin in 1970.
            spending.start(BUDGET, &[0, JOINED]);
            Self { spending, made: 0, waiting: Vec::new() }
        }

        /// Makes up to `count` reports by the clock `own`, and returns how many of all its reports it then sends.
        fn report(&mut self, count: usize, own: u64, signed: Option<u64>) -> usize {
            signed.into_iter().for_each(|time| self.spending.learn_time(BUDGET, time, own));
            for _ in 0..count {
                self.made += 1;
                let id = ReportId {
                    task: Digest([0; 32]),
                    round: self.made.to_string().parse().unwrap(),
                };
                if self.spending.reserve(BUDGET, &id, COST, own) {
                    self.waiting.push(id);
                }
            }
            self.waiting
                .extract_if(.., |id| signed.is_some() && self.spending.pay(BUDGET, id))
                .count()
        }
    }

    #[test]
    fn the_budget_renews_after_seven_days_and_the_account_stays_short() {
        let mut device = Eager::new();
        for day in 0..100 {
            let now = JOINED + day * DAY;
            assert_eq!(device.report(9, now, Some(now)), if day % 7 == 0 { 4 } else { 0 });
            assert_eq!(device.spending.epsilon_spent(BUDGET, now), 4.0);
            assert!(device.spending.charges.len() <= 2);
        }
    }

    #[test]
    fn weeks_offline_are_all_sent_on_return() {
        let mut device = Eager::new();
        for week in 0..3 {
            assert_eq!(device.report(4, JOINED + week * 7 * DAY, None), 0);
        }
        let now = JOINED + 21 * DAY;
        assert_eq!(device.report(4, now, Some(now)), 16);
    }

    #[test]
    fn no_jumps_of_the_clock_send_more_than_a_budget_in_a_week() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let mut device = Eager::new();
        // The budget of these weeks goes unused, and must not be there to go back for.
        let start = JOINED + 70 * DAY;
        device.report(0, start, Some(start));
        let mut sent = 0;
        for hour in 0..6 * 24 {
            let own = start - 100 * DAY + rng.next_u64() % (200 * DAY);
            sent += device.report(2, own, Some(start + hour * 3600));
        }
        assert_eq!(sent, 4);
    }

    #[test]
    fn a_wrong_clock_cannot_date_reports_back_into_days_offline() {
        let mut device = Eager::new();
        // On day 5 it makes reports that its clock puts on day 0, and later some that it puts on day 40.
        device.report(4, JOINED, None);
        let wrong = JOINED + 40 * DAY;
        assert_eq!(device.report(4, wrong, Some(JOINED + 5 * DAY)), 4);
        let last_second = (JOINED / DAY + 12) * DAY - 1;
        assert_eq!(device.report(0, wrong, Some(last_second)), 0);
        assert_eq!(device.report(0, wrong, Some(last_second + 1)), 4);
    }

    #[test]
    fn old_signed_times_refill_nothing_while_the_clock_is_right() {
        let mut device = Eager::new();
        let now = JOINED + 70 * DAY;
        let sent: usize = (0..=70).map(|day| device.report(4, now, Some(JOINED + day * DAY))).sum();
        assert_eq!(sent, 4);
    }

    #[test]
    fn both_together_cannot_pass_one_budget_for_each_week_since_the_join() {
        let rng = &mut ChaCha8Rng::seed_from_u64(2);
        let mut device = Eager::new();
        let mut sent = 0;
        for day in 0..70 {
            for _ in 0..4 {
                let signed = JOINED + day * DAY - rng.next_u64() % (3 * DAY);
                sent += device.report(2, rng.next_u64() % (2 * JOINED), Some(signed));
            }
            assert!(sent as u64 <= 4 * (day / 7 + 1), "{sent} by day {day}");
        }
        assert!(sent >= 20, "{sent}");
    }

    #[test]
    fn one_lying_server_gains_nothing_when_a_device_joins_again() {
        let now = JOINED + 70 * DAY;
        let mut copy = Eager::new();
        copy.spending.is_incomplete = true;
        copy.spending.start(BUDGET, &[0, now]);
        assert_eq!(copy.report(4, now, Some(now)), 0);

        let mut disowned = Eager::new();
        assert_eq!(disowned.report(4, JOINED, Some(JOINED)), 4);
        disowned.spending.start(BUDGET, &[JOINED, now]);
        assert_eq!(disowned.report(4, now, Some(JOINED)), 0);
    }

    #[test]
    fn one_signed_time_from_far_ahead_does_not_stop_the_renewal() {
        let mut device = Eager::new();
        assert_eq!(device.report(4, JOINED, Some(JOINED + 400 * DAY)), 4);
        assert_eq!(device.report(4, JOINED + 7 * DAY, Some(JOINED + 7 * DAY)), 4);
    }
}
