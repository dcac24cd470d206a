use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::output::print;

#[derive(clap::Args)]
pub(crate) struct Dealer {
    /// The size of the modulus. A client's work grows with its square
    #[arg(long, default_value = "2048", value_parser = PossibleValuesParser::new(["2048", "3072", "4096"]).try_map(|bits| bits.parse::<u32>()))]
    bits: u32,
}

impl Dealer {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        print(format_args!("modulus = \"{}\"", heli_cohort::deal_modulus(self.bits)))?;
        eprintln!(
            "Put this line under the task's [vector]. Its factors were never saved, and are gone."
        );
        Ok(())
    }
}
