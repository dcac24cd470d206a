//! From a group of cells back to a filter that selects just those.
//!
//! Two queries can ask for the same cells in different words. This name is the same for both, so it
//! names a series of totals.

use heli_stream::Cell;
use indexmap::IndexMap;

use super::StreamPlan;

/// The name of the group that has every cell.
const ALL: &str = "all";

impl StreamPlan {
    /// A filter that selects these `cells`, which ascend, or `all` if no filter is needed.
    pub fn name_of(&self, cells: &[Cell]) -> String {
        let alternatives = alternatives(&self.dimensions, cells);
        let name =
            Vec::from_iter(alternatives.iter().map(|clauses| clauses.join(" and "))).join(" or ");
        if name.is_empty() { ALL.into() } else { name }
    }
}

/// The clauses of each alternative of a filter for `cells`, whose digits are of these `dimensions`.
fn alternatives(dimensions: &[(String, Vec<String>)], cells: &[Cell]) -> Vec<Vec<String>> {
    let Some(((name, values), lower)) = dimensions.split_first() else { return vec![Vec::new()] };
    let stride = lower.iter().map(|(_, values)| values.len() as Cell).product::<Cell>();

    // The values of this attribute that go with the same cells of the others share a clause.
    let mut values_by_rest = IndexMap::<Vec<Cell>, Vec<&str>>::new();
    for cells in cells.chunk_by(|one, next| one / stride == next / stride) {
        let rest = cells.iter().map(|cell| cell % stride).collect();
        values_by_rest.entry(rest).or_default().push(&values[(cells[0] / stride) as usize]);
    }
    let mut all = Vec::new();
    for (rest, listed) in values_by_rest {
        let clause = (listed.len() < values.len()).then(|| clause(name, &listed));
        for clauses in alternatives(lower, &rest) {
            all.push(clause.iter().cloned().chain(clauses).collect());
        }
    }
    all
}

fn clause(name: &str, values: &[&str]) -> String {
    let quoted = |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from);
    let values = Vec::from_iter(values.iter().map(|value| quoted(value)));
    format!("{}={}", quoted(name), values.join(","))
}
