//! From a round's totals to the answer of each question.

mod contingency;
mod estimate;
mod genotype;
mod quantiles;
mod regression;
mod totals;

use std::iter;

use indexmap::IndexMap;

use self::estimate::Estimate;
use self::totals::{Defined, Totals};
use crate::plan::Plan;
use crate::question::{Question, TRUE, Variable};
use crate::source::Shape;
use crate::term::Term;
use crate::{Field, Figure, Statistic};

impl Plan {
    /// `totals` has one for each output.
    pub(crate) fn statistics(
        &self,
        totals: &[i64],
        weight: u64,
        decryptors: u32,
    ) -> IndexMap<String, Statistic> {
        let totals = Totals::new(self, totals, weight, decryptors);
        let answer = |question| Statistic(totals.answer(question, &Term::default()));
        self.questions.iter().map(|(name, question)| (name.clone(), answer(question))).collect()
    }
}

type Fields = IndexMap<&'static str, Field>;

impl Totals<'_> {
    fn answer(&self, question: &Question, group: &Term) -> Fields {
        match question {
            Question::Count(source) => self.rate(group, *source),
            Question::Counts(source) => self.counts(group, *source),
            Question::Number { variable, variance } => self.moments(group, *variable, *variance),
            Question::Genotype { source, cases } => self.genotype(group, *source, *cases),
            Question::Breakdown { of, by } => self.breakdown(group, of, *by),
            Question::Regression { target, features } => self.regression(group, *target, features),
        }
    }

    fn rate(&self, group: &Term, source: usize) -> Fields {
        let count = self.get(&group.times(self.sources, source, TRUE));
        let rate = self.divisor(&self.present(group, source)).map(|clients| &count / clients);
        let mut fields = self.presence(group, source);
        fields.insert("count", Field::One(self.count(&count)));
        fields.insert("rate", Field::One(self.real(rate)));
        fields
    }

    fn counts(&self, group: &Term, source: usize) -> Fields {
        let counts = self.each(group, source);
        let labelled =
            iter::zip(self.sources[source].labels(), counts.iter().map(|count| self.count(count)));
        let mut fields = self.presence(group, source);
        fields.insert("counts", Field::ByLabel(labelled.collect()));
        if let Shape::Edges(edges) = &self.sources[source].shape {
            fields.insert("quantiles", Field::ByLabel(self.quantiles(edges, &counts)));
        }
        fields
    }

    fn moments(&self, group: &Term, variable: Variable, with_variance: bool) -> Fields {
        let clients = group.if_present(self.sources, variable.source);
        let mut fields = self.presence(group, variable.source);
        let mut add = |name, figure: &dyn Fn(usize) -> Figure| {
            let list = |length| Field::List((0..length).map(figure).collect());
            fields.insert(name, variable.length.map_or_else(|| Field::One(figure(0)), list));
        };
        add("sum", &|index| {
            let (sum, amount) = self.sum(&clients, variable, index);
            self.figure(&sum, amount)
        });
        add("mean", &|index| self.real(self.mean(&clients, variable, index)));
        if with_variance {
            let variance = |index| self.variance(&clients, variable, index);
            add("variance", &|index| self.real(variance(index)));
            add("stddev", &|index| self.real(variance(index).map(|variance| variance.sqrt())));
        }
        fields
    }

    fn mean(&self, clients: &Term, variable: Variable, index: usize) -> Defined<Estimate> {
        Ok(&self.sum(clients, variable, index).0 / self.divisor(&self.get(clients))?)
    }

    fn variance(&self, clients: &Term, variable: Variable, index: usize) -> Defined<Estimate> {
        let (n, spread) = (self.get(clients), self.comoment(clients, variable, variable, index));
        if self.divisor(&n)?.value < 2.0 {
            return Err("a variance needs two participants");
        }
        if spread.value < 0.0 || (spread.value == 0.0 && !spread.slopes.is_empty()) {
            return Err("the noise is larger than the variance");
        }
        Ok(&spread / &(&n * &(&n - &Estimate::exact(1.0))))
    }

    fn breakdown(&self, within: &Term, of: &Question, by: usize) -> Fields {
        let groups = Vec::from_iter(
            (0..self.sources[by].len()).map(|group| within.times(self.sources, by, group)),
        );
        let answer = |group: &Term| {
            let participants = ("participants", Field::One(self.count(&self.get(group))));
            Statistic(iter::once(participants).chain(self.answer(of, group)).collect())
        };
        let mut fields = self.presence(within, by);
        let labelled = iter::zip(self.sources[by].labels(), groups.iter().map(answer));
        fields.insert("groups", Field::Groups(labelled.collect()));
        if let Some(choice) = of.choice(self.sources) {
            let table = Vec::from_iter(groups.iter().map(|group| self.each(group, choice)));
            fields.extend(self.test_of_independence(&table));
        }
        fields
    }

    /// The field `present`, for a source that can be missing.
    fn presence(&self, group: &Term, source: usize) -> Fields {
        let present = || ("present", Field::One(self.count(&self.present(group, source))));
        self.sources[source].is_optional.then(present).into_iter().collect()
    }

    /// The clients of `group` that have a value of `source`.
    fn present(&self, group: &Term, source: usize) -> Estimate {
        match self.sources[source].is_optional && self.sources[source].is_choice() {
            true => self.each(group, source).into_iter().sum(),
            false => self.get(&group.if_present(self.sources, source)),
        }
    }
}
