//! The sum, mean and variance of a number.

use heli_metrics::model::{Term, Variable};

use super::Fields;
use super::estimate::Estimate;
use super::totals::{Defined, Totals};
use crate::result::{Amount, Field, Figure, Uncertainty};

impl Totals<'_> {
    pub(super) fn moments(&self, group: &Term, variable: Variable, with_variance: bool) -> Fields {
        let clients = group.if_present(self.sources, variable.source);
        let mut fields = self.presence(group, variable.source);
        let mut add = |name, figure: &dyn Fn(usize) -> Figure| {
            let list = |length| Field::List((0..length).map(figure).collect());
            fields.insert(name, variable.length.map_or_else(|| Field::One(figure(0)), list));
        };
        add("sum", &|index| {
            let (sum, amount) = self.sum(&clients, variable, index);
            self.total(&sum, amount, self.range_of_sum(&clients, variable))
        });
        add("mean", &|index| {
            self.real(self.mean(&clients, variable, index), variable.scale.range())
        });
        if with_variance {
            let variance =
                |index| self.variance(&clients, variable, index).unwrap_or_else(Figure::Undefined);
            add("variance", &variance);
            add("stddev", &|index| square_root(variance(index)));
        }
        fields
    }

    pub(super) fn mean(
        &self,
        clients: &Term,
        variable: Variable,
        index: usize,
    ) -> Defined<Estimate> {
        Ok(&self.sum(clients, variable, index).0 / self.divisor(&self.get(clients))?)
    }

    /// The sample variance, `(n * sum(x*x) - sum(x)^2) / (n * (n - 1))`.
    pub(super) fn variance(
        &self,
        clients: &Term,
        variable: Variable,
        index: usize,
    ) -> Defined<Figure> {
        let n = self.get(clients);
        if self.divisor(&n)?.value < 2.0 {
            return Err("a variance needs two participants");
        }
        let spread = self.comoment(clients, variable, variable, index);
        if spread.value < 0.0 || (spread.value == 0.0 && !spread.slopes.is_empty()) {
            return Err("the noise is larger than the variance");
        }
        let pairs = &n * &(&n - &Estimate::exact(1.0));
        let variance = &spread / &pairs;

        // The variance is largest with half of the clients at each end of the range.
        let [min, max] = variable.scale.range();
        let halves = (n.value / 2.0).floor() * (n.value / 2.0).ceil();
        let largest = (max - min).powi(2) * halves / pairs.value;
        let mut figure = self.real(Ok(variance.clone()), [0.0, largest]);

        // The mean is squared, so its noise leaves a second-order term that the slopes miss. That
        // term only ever makes the true variance lower than they say.
        if let Figure::Known { noise: Some(noise), .. } = &mut figure {
            let of_mean = self.margin(&self.mean(clients, variable, index)?);
            let second_order = (of_mean * n.value).powi(2) / pairs.value;
            let low = self.unbiased(&variance).min(largest) - self.margin(&variance) - second_order;
            noise.interval[0] = low.min(variance.value).clamp(0.0, largest);
        }
        Ok(figure)
    }
}

/// The root of a positive figure. The roots of its interval's ends are the new interval.
fn square_root(figure: Figure) -> Figure {
    let Figure::Known { amount, noise } = figure else { return figure };
    let root = f64::from(amount).sqrt();
    let noise = noise.map(|Uncertainty { stddev, interval, .. }| Uncertainty {
        raw: None,
        stddev: stddev / (2.0 * root),
        interval: interval.map(f64::sqrt),
    });
    Figure::Known { amount: Amount::Real(root), noise }
}
