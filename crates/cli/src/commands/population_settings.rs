//! The flags that change a population's settings at one server.

use std::num::NonZeroU32;
use std::path::PathBuf;

use heli_api::proto::PopulationSettings;
use heli_input::read_text;

/// The largest file of keys, certificates or terms.
pub(super) const MAX_FILE_BYTES: usize = 256 << 10;

/// One server's settings. Those that are not given stay as they are.
#[derive(clap::Args)]
pub(crate) struct Changes {
    /// Pin the issuer's keys to this JSON Web Key Set, in place of discovery
    #[arg(long, value_name = "FILE")]
    pub(super) issuer_keys: Option<PathBuf>,
    /// Go back from pinned keys to discovery
    #[arg(long, conflicts_with = "issuer_keys")]
    discover: bool,
    /// The PEM certificates to trust for discovery, in place of the system's
    #[arg(long, value_name = "FILE")]
    issuer_tls_roots: Option<PathBuf>,
    /// The most devices on the roster [default: 20000000]
    #[arg(long, value_name = "N")]
    max_registrations: Option<NonZeroU32>,
    /// The most releases in any 24 hours; at the aggregator, scheduled rounds a day. A large release counts once more for each MiB [default: 1000]
    #[arg(long, value_name = "N")]
    max_releases_per_day: Option<NonZeroU32>,
    /// The most wires that a task may have [default: 32768]
    #[arg(long, value_name = "N")]
    max_task_wires: Option<NonZeroU32>,
    /// At a decryptor, the most streams to keep keys for. It works on each in every query [default: 0]
    #[arg(long, value_name = "N")]
    max_streams: Option<u32>,
    /// An origin whose web pages may report, such as `https://example.org`, or `*` for all. Repeat it for each; they replace the earlier ones
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Go back to letting no web page report
    #[arg(long, conflicts_with = "allow_origin")]
    refuse_origins: bool,
    /// At a decryptor, release exact rounds whose sets overlap. Two such results can show a device's values
    #[arg(long)]
    allow_overlap: bool,
    /// Go back to refusing them
    #[arg(long, conflicts_with = "allow_overlap")]
    refuse_overlap: bool,
}

impl Changes {
    pub(super) fn load(self) -> anyhow::Result<impl Fn(&mut PopulationSettings)> {
        let keys = read(self.issuer_keys)?.or(self.discover.then(String::new));
        let roots = read(self.issuer_tls_roots)?;
        Ok(move |settings: &mut PopulationSettings| {
            for (setting, change) in
                [(&mut settings.issuer_keys, &keys), (&mut settings.issuer_tls_roots, &roots)]
            {
                change.iter().for_each(|change| setting.clone_from(change));
            }
            for (quota, change) in [
                (&mut settings.max_registrations, self.max_registrations),
                (&mut settings.max_releases_per_day, self.max_releases_per_day),
                (&mut settings.max_task_wires, self.max_task_wires),
            ] {
                *quota = change.map_or(*quota, NonZeroU32::get);
            }
            settings.max_streams = self.max_streams.unwrap_or(settings.max_streams);
            if !self.allow_origin.is_empty() || self.refuse_origins {
                settings.allowed_origins.clone_from(&self.allow_origin);
            }
            if self.allow_overlap || self.refuse_overlap {
                settings.allow_overlap = self.allow_overlap;
            }
        })
    }
}

fn read(file: Option<PathBuf>) -> anyhow::Result<Option<String>> {
    file.map(|file| read_text(&file, MAX_FILE_BYTES)).transpose()
}
