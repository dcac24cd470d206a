//! A first task, which an owner can run as it is or edit.

use heli_api::Descriptor;
use heli_task::{Delta, Floor, Fraction};

/// No result is of any use with an epsilon below this.
const LEAST_EPSILON: f64 = 0.01;

/// The file of a task with a count, a histogram and a number, as strict as the population needs.
pub fn starter_task(population: &Descriptor, name: &str, schedule: &str) -> String {
    let mut epsilon = population.floor.max_epsilon.map_or(1.0, f64::from).min(1.0);
    loop {
        let file = file(population, name, schedule, epsilon);
        if population.new_task(&file).is_ok() || epsilon <= LEAST_EPSILON {
            return file;
        }
        // It takes more than the budget. Two decimals keep the file easy to read.
        epsilon = (epsilon * 80.0).floor() / 100.0;
    }
}

fn file(population: &Descriptor, name: &str, schedule: &str, epsilon: f64) -> String {
    let floor = population.floor;
    let min_participants = floor.min_participants.max(Floor::DEFAULT.min_participants);
    let max_clients = min_participants.max(1_000_000);
    let delta = f64::from(Delta::USUAL);
    let mut max_dropout = String::new();
    if floor.max_dropout < Fraction::ONE {
        max_dropout = format!("max_dropout = {}\n", f64::from(floor.max_dropout));
    }
    format!(
        r#"name = "{name}"
schedule = "{schedule}"
max_clients = {max_clients}

[privacy]
min_participants = {min_participants}
{max_dropout}epsilon = {epsilon}
delta = {delta:e}

[[metrics]]
name = "crashed"
type = "count"

[[metrics]]
name = "os"
type = "histogram"
categories = ["android", "ios", "other"]

[[metrics]]
name = "startup_ms"
type = "number"
min = 0
max = 5000
"#
    )
}
