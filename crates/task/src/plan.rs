//! Compiles a task's metrics to one circuit.

use std::collections::HashMap;

use heli_crypto::{Bounded, Circuit, CircuitBuilder, CollectorKey, MAX_TOTAL, RangeProofs};
use indexmap::{IndexMap, IndexSet};

use crate::column::Columns;
use crate::metric::Metric;
use crate::noise::{self, Laplace, MAX_DECRYPTORS};
use crate::question::{Question, Resolver};
use crate::rule::{Rule, TOO_WIDE};
use crate::source::{Source, Wires};
use crate::term::{Factor, Term};
use crate::{Epsilon, MAX_WIRES, TaskError};

/// Metrics can share all their wires, so a result needs a limit of its own.
pub(crate) const MAX_FIGURES: usize = 32_768;

/// What a task's circuit depends on, apart from its metrics.
pub(crate) struct Settings {
    pub(crate) proof: RangeProofs,
    pub(crate) max_clients: u64,
    pub(crate) max_weight: Option<u64>,
    pub(crate) epsilon: Option<Epsilon>,
    pub(crate) has_records: bool,
    pub(crate) collector: Option<CollectorKey>,
}

/// What a circuit's inputs and outputs mean.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) sources: Vec<Source>,
    /// The first metric that reads each source.
    pub(crate) source_names: Vec<String>,
    pub(crate) columns: Columns,
    pub(crate) questions: IndexMap<String, Question>,
    pub(crate) outputs: IndexSet<Term>,
    /// For each output, unless the totals are exact.
    pub(crate) noise: Vec<Laplace>,
    pub(crate) is_weighted: bool,
}

impl Plan {
    pub(crate) fn compile(
        metrics: &[Metric],
        rules: &[String],
        settings: &Settings,
    ) -> Result<(Self, Circuit), TaskError> {
        let mut plan = Self { is_weighted: settings.max_weight.is_some(), ..Self::default() };
        let mut layout =
            Layout { builder: CircuitBuilder::new(settings.proof), ..Layout::default() };
        plan.resolve(metrics, rules, &mut layout)?;
        if settings.has_records {
            layout.builder.tie_to_record();
        }
        settings.collector.into_iter().for_each(|collector| layout.builder.release_to(collector));

        let (mut maxima, mut owners) = (Vec::new(), Vec::new());
        for (name, question) in &plan.questions {
            for term in question.terms(&plan.sources, &Term::default()) {
                if term.factors().is_empty() || plan.outputs.contains(&term) {
                    continue;
                }
                let value = layout.value(&term).ok_or_else(|| too_wide(name))?;
                maxima.push(u128::from(value.max()) * u128::from(settings.max_weight.unwrap_or(1)));
                owners.push(name);
                layout.builder.output(value);
                layout.check_size()?;
                plan.outputs.insert(term);
            }
        }

        let mut bounds = vec![0; maxima.len()];
        if let Some(epsilon) = settings.epsilon {
            plan.noise = noise::calibrate(&plan.sources, &plan.outputs, &maxima, epsilon);
            bounds = plan.noise.iter().map(Laplace::bound).collect();
        }
        for ((max, bound), owner) in maxima.iter().zip(&bounds).zip(owners) {
            let noise = 2 * (1 + MAX_DECRYPTORS as u128) * u128::from(*bound);
            if max * u128::from(settings.max_clients) + noise > MAX_TOTAL.into() {
                return Err(too_wide(owner));
            }
        }
        let circuit = layout.builder.build_noisy(bounds, plan.is_weighted);
        match circuit.size() > MAX_WIRES {
            true => Err(TaskError::TooMuchNoise),
            false => Ok((plan, circuit)),
        }
    }

    fn resolve(
        &mut self,
        metrics: &[Metric],
        rules: &[String],
        layout: &mut Layout,
    ) -> Result<(), TaskError> {
        let mut by_name = HashMap::new();
        for metric in metrics {
            let source = metric.source().map_err(fault(metric))?;
            let index = source.map(|source| self.add_source(metric, source, layout)).transpose()?;
            by_name.insert(metric.name(), (metric, index));
        }
        let (resolver, mut figures) = (Resolver { metrics: by_name, sources: &self.sources }, 0);
        for metric in metrics {
            let question = resolver.question(metric.name()).map_err(fault(metric))?;
            figures = question.size(&self.sources).saturating_add(figures);
            if figures > MAX_FIGURES {
                return Err(TaskError::TooManyFigures);
            }
            self.questions.insert(metric.name().to_owned(), question);
        }
        for text in rules {
            let fault = |problem| TaskError::Rule { rule: text.clone(), problem };
            let rule =
                Rule::parse(text, &self.sources, &|name| resolver.operand(name)).map_err(fault)?;
            layout.rule(&rule).map_err(|problem| fault(problem.into()))?;
            layout.check_size()?;
        }
        Ok(())
    }

    fn add_source(
        &mut self,
        metric: &Metric,
        source: Source,
        layout: &mut Layout,
    ) -> Result<usize, TaskError> {
        if let Some(index) = self.sources.iter().position(|known| *known == source) {
            return Ok(index);
        }
        if source.len() > MAX_WIRES {
            return Err(TaskError::TooManyWires);
        }
        self.columns.add(&source).map_err(fault(metric))?;
        layout.sources.push(source.lay(&mut layout.builder));
        layout.check_size()?;
        self.source_names.push(metric.name().to_owned());
        self.sources.push(source);
        Ok(self.sources.len() - 1)
    }
}

#[derive(Default)]
struct Layout {
    builder: CircuitBuilder,
    sources: Vec<Wires>,
    products: HashMap<Term, Bounded>,
}

impl Layout {
    /// A term of one or more factors, unless it is too large. Each product takes one wire, once.
    fn value(&mut self, term: &Term) -> Option<Bounded> {
        if let Some(product) = self.products.get(term) {
            return Some(product.clone());
        }
        let (Factor { source, value }, rest) = term.split_last()?;
        let Wires { values, present } = &self.sources[source];
        let last = value.map_or(present.as_ref(), |index| values.get(index))?.clone();
        if rest.factors().is_empty() {
            return Some(last);
        }
        let rest = self.value(&rest)?;
        let product = self.builder.product(&rest, &last)?;
        self.products.insert(term.clone(), product.clone());
        Some(product)
    }

    fn rule(&mut self, Rule { sum, is_equality }: &Rule) -> Result<(), &'static str> {
        let terms = sum.iter().filter(|(term, _)| !term.factors().is_empty());
        let terms: Option<Vec<_>> =
            terms.map(|(term, coefficient)| Some((*coefficient, self.value(term)?))).collect();
        let (constant, terms) =
            (sum.get(&Term::default()).copied().unwrap_or(0), terms.ok_or(TOO_WIDE)?);
        self.builder.rule(constant, &terms, *is_equality).ok_or(TOO_WIDE)?;

        let reaches = terms.iter().map(|(coefficient, value)| coefficient * value.max() as i64);
        let (lowest, highest) = reaches.fold((constant, constant), |(low, high), reach| {
            (low + reach.min(0), high + reach.max(0))
        });
        match highest < 0 || (*is_equality && lowest > 0) {
            true => Err("no values within the metrics' ranges meet it"),
            false => Ok(()),
        }
    }

    fn check_size(&self) -> Result<(), TaskError> {
        (self.builder.size() <= MAX_WIRES).then_some(()).ok_or(TaskError::TooManyWires)
    }
}

fn fault(metric: &Metric) -> impl Fn(String) -> TaskError {
    |problem| TaskError::Metric { name: metric.name().into(), problem }
}

fn too_wide(metric: &str) -> TaskError {
    let problem = "one of its totals could span more than 2^52; narrow the range or the `decimals` \
                   of its numbers, lower max_clients or max_weight, or raise epsilon";
    TaskError::Metric { name: metric.into(), problem: problem.into() }
}
