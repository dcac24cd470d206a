//! The totals of streams, as the CLI, the Python SDK, the console and the SQL view give them.

use heli_api::proto::{Fault, FaultyDevice, GroupOutcome, LeftOut, StreamGroup};
use heli_task::{Definition, GroupNoise, Name, StreamPlan, Time, Windows};
use indexmap::IndexMap;
use serde::Serialize;

/// The answer to a query of a stream.
#[derive(Debug, Serialize)]
pub struct StreamResult {
    /// The task's name.
    pub task: Name,
    /// The result of each window, oldest first.
    pub windows: Vec<WindowResult>,
}

/// The sums of one window, or of a total over several.
#[derive(Debug, Serialize)]
pub struct WindowResult {
    /// The window's index.
    pub window: u64,
    /// The same, unless it is a total over several.
    pub last_window: u64,
    /// The time of its first tick, if the task has a clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Time>,
    /// The identities that have a reading, in any group or none. It is unknown if they are too few.
    pub participants: Option<u64>,
    /// How many of the windows' readings are in no sum, for each cause that has any.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub left_out: IndexMap<&'static str, u64>,
    /// The slots of the devices that are at fault, for each of the causes `rejected` and `invalid` that has any.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub faulty_slots: IndexMap<&'static str, Vec<u32>>,
    /// The result of each group, by its label.
    pub groups: IndexMap<String, GroupResult>,
}

/// The sum of one group in one window.
#[derive(Clone, Debug, Serialize)]
pub struct GroupResult {
    /// The sum of the group's readings, unless it is withheld.
    pub sum: Option<u64>,
    /// What the noise does to the sum, in a task that has noise.
    #[serde(flatten)]
    pub noise: Option<SumNoise>,
    /// Why there is no sum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
}

/// The noise in one group's sum.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SumNoise {
    /// Its standard deviation.
    pub noise_stddev: f64,
    /// The range that holds the sum without noise 95% of the time.
    pub interval: [u64; 2],
    /// The sum before it was kept from falling below zero. Add up these, and not the sums.
    pub raw: i64,
    /// About how many devices are in the group, by its noisy count of readings.
    pub count: u64,
}

impl WindowResult {
    /// Its `left_out`, such as `4 overlapping, 24 revoked`.
    pub fn left_out_in_words(&self) -> String {
        let causes = self.left_out.iter().map(|(cause, readings)| format!("{readings} {cause}"));
        Vec::from_iter(causes).join(", ")
    }

    /// The result of `windows`, from the aggregator's answer for each named group.
    pub(crate) fn new(
        task: &Definition,
        plan: &StreamPlan,
        windows: Windows,
        groups: Vec<(String, StreamGroup)>,
    ) -> Self {
        let (window, last_window) = windows.indices().into_inner();
        let answers = || groups.iter().map(|(_, group)| group);
        let result = |(name, group): &(String, StreamGroup)| {
            (name.clone(), GroupResult::new(task, plan, windows, group))
        };
        Self {
            window,
            last_window,
            starts_at: plan.tick.map(|_| Time(plan.times(window).starts_at)),
            participants: answers().map(|group| group.participants).max(),
            left_out: left_out(answers()),
            faulty_slots: IndexMap::new(),
            groups: groups.iter().map(result).collect(),
        }
    }
}

impl GroupResult {
    /// Reads the aggregator's answer for one group of `windows`.
    pub fn new(
        task: &Definition,
        plan: &StreamPlan,
        windows: Windows,
        group: &StreamGroup,
    ) -> Self {
        let minimum = task.policy().min_participants;
        let noise = plan.noise(task.policy(), windows.count());
        match group.outcome() {
            GroupOutcome::Opened => Self {
                sum: Some(group.sum),
                noise: noise.map(|noise| SumNoise::new(&noise, group)),
                withheld: None,
            },
            GroupOutcome::TooSmall if noise.is_some() => {
                Self::withheld(&format!("the group's noisy count is below {minimum}"))
            }
            GroupOutcome::TooSmall => Self::withheld(&too_small(plan, minimum)),
            _ => Self::withheld(
                "the sum is out of range, so a device or the decryptor was dishonest",
            ),
        }
    }

    pub(crate) fn withheld(why: &str) -> Self {
        Self { sum: None, noise: None, withheld: Some(why.into()) }
    }
}

impl SumNoise {
    fn new(noise: &GroupNoise, group: &StreamGroup) -> Self {
        const SERVERS: u32 = 2;
        let margin = noise.sum.margin(SERVERS) as i64;
        let end = |distance| group.raw_sum.saturating_add(distance).max(0).cast_unsigned();
        Self {
            noise_stddev: noise.sum.stddev(SERVERS),
            interval: [end(-margin), end(margin)],
            raw: group.raw_sum,
            count: group.count,
        }
    }
}

fn too_small(plan: &StreamPlan, minimum: u32) -> String {
    let or = if plan.has_checked_keys() { "" } else { ", or a device's keys are malformed" };
    format!("fewer than {minimum} streams with enough readings are in the group{or}")
}

/// Groups that were asked for at different times can differ, so each cause has its largest count.
fn left_out<'a>(groups: impl Iterator<Item = &'a StreamGroup>) -> IndexMap<&'static str, u64> {
    let mut counts = IndexMap::new();
    for LeftOut { overlapping, revoked, gaps, unshared, rejected, invalid } in
        groups.filter_map(|group| group.left_out)
    {
        let causes = [
            ("overlapping", overlapping),
            ("revoked", revoked),
            ("gaps", gaps),
            ("unshared", unshared),
            ("rejected", rejected),
            ("invalid", invalid),
        ];
        for (cause, readings) in causes.into_iter().filter(|(_, readings)| *readings > 0) {
            let count = counts.entry(cause).or_default();
            *count = readings.max(*count);
        }
    }
    counts
}

pub(crate) fn faulty_slots(faults: &[FaultyDevice]) -> IndexMap<&'static str, Vec<u32>> {
    let mut slots = IndexMap::<_, Vec<_>>::new();
    for device in faults {
        let cause = if device.fault() == Fault::Invalid { "invalid" } else { "rejected" };
        slots.entry(cause).or_default().push(device.slot);
    }
    slots
}
