//! A population's quotas, with their defaults.

use std::num::NonZero;

use crate::proto::PopulationSettings;

/// The limits on one population's use of a server.
#[derive(Clone, Copy)]
pub struct Quotas {
    /// The most registrations that it may have.
    pub registrations: u32,
    /// The most releases that it may ask for in a day.
    pub releases_per_day: u32,
    /// The most wires in one task's circuit.
    pub task_wires: u32,
}

impl Quotas {
    /// The highest quota of registrations.
    ///
    /// It leaves room for 31 more ranges of slots, one for each recovery without a mark.
    pub const MOST_REGISTRATIONS: u32 = 1 << 27;

    /// A release counts once more against its quota for each whole multiple of this in its size.
    pub const RELEASE_BYTES: usize = 1 << 20;
}

impl From<&PopulationSettings> for Quotas {
    fn from(settings: &PopulationSettings) -> Self {
        let or = |quota, default| NonZero::new(quota).map_or(default, NonZero::get);
        Self {
            registrations: or(settings.max_registrations, 20_000_000),
            releases_per_day: or(settings.max_releases_per_day, 1000),
            task_wires: or(settings.max_task_wires, 32_768),
        }
    }
}
