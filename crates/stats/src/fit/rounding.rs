//! Rounds fitted totals to whole numbers that still add up.

use heli_metrics::model::Partition;

/// Rounds each total. The parts of the first partition that has a total add up exactly, and those
/// of a second, such as a table's other margin, add up to within their rounding.
pub(super) fn round(partitions: &[Partition], fitted: &[f64], weight: u64) -> Vec<i128> {
    let mut rounded = Vec::from_iter(fitted.iter().map(|total| total.max(0.0).round() as i128));
    let mut is_settled = vec![false; fitted.len()];
    for Partition { parts, whole } in partitions {
        if parts.iter().any(|part| is_settled[*part]) {
            continue;
        }
        parts.iter().for_each(|part| is_settled[*part] = true);
        let whole = whole.map_or(weight as i128, |whole| rounded[whole]);
        let excess = parts.iter().map(|part| rounded[*part]).sum::<i128>() - whole;

        // Each unit of the difference goes to a part that rounding has moved furthest the other way.
        let step = -excess.signum();
        let moved = |part: &usize| (rounded[*part] as f64 - fitted[*part]) * step as f64;
        let mut movable = parts.clone();
        movable.retain(|part| rounded[*part] + step >= 0);
        movable.sort_by(|a, b| moved(a).total_cmp(&moved(b)));
        for part in movable.into_iter().take(excess.unsigned_abs() as usize) {
            rounded[part] += step;
        }
    }
    rounded
}
