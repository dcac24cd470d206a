//! From a round's totals to the answer of each question.

mod averages;
mod comparing;
mod contingency;
mod difference;
mod estimate;
mod genotype;
mod moments;
mod noisy_table;
mod pool;
mod quantiles;
mod regression;
mod totals;

use std::iter;

use heli_metrics::model::{Question, Shape, TRUE, Term, Translation};
use indexmap::IndexMap;

pub(crate) use self::comparing::{between_groups, between_periods};
use self::contingency::Row;
pub use self::difference::Difference;
use self::estimate::Estimate;
use self::pool::Pool;
pub(crate) use self::pool::RoundSum;
use self::totals::{FRACTION, Totals};
use crate::result::{Amount, Field, Figure, Statistic};

/// One metric's answer, from the sums of one or more versions of its task.
pub(crate) struct Answer {
    pub(crate) statistic: Statistic,
    /// The sums that cannot answer it, by their places.
    pub(crate) left_out: Vec<usize>,
    /// The sums that lack some of its categories or flags, each with those.
    pub(crate) unlisted: Vec<(usize, Vec<String>)>,
}

/// Answers each metric of one sum's plan.
pub(crate) fn statistics(sum: RoundSum) -> IndexMap<String, Statistic> {
    answers(&[sum]).into_iter().map(|(name, answer)| (name, answer.statistic)).collect()
}

/// Answers each metric as the last sum that has it asks it, from all the sums that can.
pub(crate) fn answers(sums: &[RoundSum]) -> IndexMap<String, Answer> {
    let fits = Vec::from_iter(sums.iter().map(RoundSum::fit));
    let mut answers = IndexMap::new();
    for RoundSum { plan, .. } in sums.iter().rev() {
        let translations = Vec::from_iter(sums.iter().map(|sum| Translation::new(plan, sum.plan)));
        for (name, question) in &plan.questions {
            if answers.contains_key(name) {
                continue;
            }
            let pool = Pool::new(question, sums, &fits, &translations);
            let mut left_out = Vec::from_iter(0..sums.len());
            let mut unlisted = Vec::new();
            for member in &pool.members {
                left_out.retain(|place| *place != member.place);
                let labels = question.source().map(|source| member.translation.unlisted(source));
                if let Some(labels) = labels.filter(|labels| !labels.is_empty()) {
                    unlisted.push((member.place, labels));
                }
            }

            let mut fields = Fields::new();
            if !left_out.is_empty() {
                let amount = Amount::Whole(pool.weight().into());
                fields.insert("participants", Field::One(Figure::Known { amount, noise: None }));
            }
            let totals = Totals::new(plan, &pool);
            fields.extend(totals.answer(question, &Term::default()));
            fields.extend(totals.adjusted(question));
            answers
                .insert(name.clone(), Answer { statistic: Statistic(fields), left_out, unlisted });
        }
    }
    answers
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
        fields.insert("count", Field::One(self.count_within(&count, &self.get(group))));
        fields.insert("rate", Field::One(self.real(rate, FRACTION)));
        fields
    }

    fn counts(&self, group: &Term, source: usize) -> Fields {
        let counts = self.each(group, source);
        let members = self.get(group);
        let figures = counts.iter().map(|count| self.count_within(count, &members));
        let labelled = iter::zip(self.shown_labels(source), figures);
        let mut fields = self.presence(group, source);
        fields.insert("counts", Field::ByLabel(labelled.collect()));
        if let Shape::Edges(edges) = &self.sources[source].shape {
            let raw = self.unfitted();
            let quantiles = raw.quantiles(edges, &raw.each(group, source));
            fields.insert("quantiles", Field::ByLabel(quantiles));
        }
        fields
    }

    fn breakdown(&self, within: &Term, of: &Question, by: usize) -> Fields {
        let groups = Vec::from_iter(
            (0..self.sources[by].width()).map(|group| within.times(self.sources, by, group)),
        );
        let answer = |group: &Term| {
            let members = self.count_within(&self.get(group), &self.get(within));
            let participants = ("participants", Field::One(members));
            Statistic(iter::once(participants).chain(self.answer(of, group)).collect())
        };
        let mut fields = self.presence(within, by);
        let labelled = iter::zip(self.shown_labels(by), groups.iter().map(answer));
        fields.insert("groups", Field::Groups(labelled.collect()));
        if let Some(choice) = of.choice(self.sources) {
            let raw = self.unfitted();
            let row = |group: &Term| Row { size: raw.get(group), cells: raw.each(group, choice) };
            let table = Vec::from_iter(groups.iter().map(row));
            fields.extend(raw.test_of_independence(&table));
        }
        fields
    }

    /// The field `adjusted`, for a metric whose values a device may have changed.
    fn adjusted(&self, question: &Question) -> Option<(&'static str, Field)> {
        let source = question.source()?;
        let total = self.adjusted_values(source)?;
        let figure = self.count_of_values(&total, self.sources[source].value_count());
        Some(("adjusted", Field::One(figure)))
    }

    /// A source's labels, without an `other` that its author did not list and no client is in.
    fn shown_labels(&self, source: usize) -> Vec<String> {
        let mut labels = self.sources[source].labels();
        if let Some(other) = self.sources[source].misfit_bucket()
            && other < labels.len()
            && !self.is_noisy()
            && self.get(&Term::default().times(self.sources, source, other)).value == 0.0
        {
            labels.truncate(other);
        }
        labels
    }

    /// The field `present`, for a source that can be missing.
    fn presence(&self, group: &Term, source: usize) -> Fields {
        let present = || {
            let figure = self.count_within(&self.present(group, source), &self.get(group));
            ("present", Field::One(figure))
        };
        self.sources[source].is_optional.then(present).into_iter().collect()
    }

    /// The clients of `group` that have a value of `source`.
    fn present(&self, group: &Term, source: usize) -> Estimate {
        if self.sources[source].is_optional && self.sources[source].is_choice() {
            self.each(group, source).into_iter().sum()
        } else {
            self.get(&group.if_present(self.sources, source))
        }
    }
}
