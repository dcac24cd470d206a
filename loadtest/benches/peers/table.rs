use std::process::ExitCode;
use std::time::Duration;

use comfy_table::{CellAlignment, Table, presets};

pub(crate) const TURNS: usize = 9;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    Ratio(f64),
    Absolute(f64),
}

pub(crate) struct Results {
    table: Table,
    any_missed: bool,
}

impl Results {
    pub(crate) fn new() -> Self {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table.set_header(["Measure", "Heli", "Beside", "Ratio", "Target"]);
        Self { table, any_missed: false }
    }

    pub(crate) fn times(
        &mut self,
        name: &str,
        turns: impl Iterator<Item = (Duration, Duration)>,
        target: Target,
    ) {
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        self.add(name, "µs", &Vec::from_iter(turns.map(|(a, b)| (micros(a), micros(b)))), target);
    }

    /// Each turn has Heli's figure, and the one beside it.
    pub(crate) fn add(&mut self, name: &str, unit: &str, turns: &[(f64, f64)], target: Target) {
        let heli = median(turns.iter().map(|(heli, _)| *heli));
        let other = median(turns.iter().map(|(_, other)| *other));
        let ratio = median(turns.iter().map(|(heli, other)| heli / other));
        let (target, is_met) = match target {
            Target::None => (String::new(), true),
            Target::Ratio(most) => (most.to_string(), ratio <= most),
            Target::Absolute(most) => (format!("{most} {unit}"), heli <= most),
        };
        let figures = [
            format!("{heli:.0} {unit}"),
            format!("{other:.0} {unit}"),
            format!("{ratio:.*}", if ratio < 0.1 { 3 } else { 2 }),
        ];
        self.row(name, figures, target, is_met);
    }

    pub(crate) fn limit(&mut self, name: &str, unit: &str, figure: f64, most: f64) {
        let figures = [format!("{figure:.0} {unit}"), String::new(), String::new()];
        self.row(name, figures, format!("{most} {unit}"), figure <= most);
    }

    fn row(&mut self, name: &str, [heli, other, ratio]: [String; 3], target: String, is_met: bool) {
        self.any_missed |= !is_met;
        let target = if is_met { target } else { format!("missed {target}") };
        self.table.add_row([name.to_owned(), heli, other, ratio, target]);
    }

    /// Fails if a target was missed.
    pub(crate) fn print(mut self) -> ExitCode {
        for column in self.table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        println!("{}", self.table);
        ExitCode::from(u8::from(self.any_missed))
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
