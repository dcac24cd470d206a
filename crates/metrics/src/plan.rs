//! Compiles a task's metrics to one circuit.

use std::collections::{BTreeMap, HashMap, HashSet};

use heli_core::{Edition, MAX_DECRYPTORS};
use heli_crypto::{Circuit, CircuitBuilder, MAX_TOTAL, RangeProofs};
use indexmap::{IndexMap, IndexSet};

use crate::column::Columns;
use crate::error::{MAX_ELEMENTS, MAX_FIGURES, MAX_WIRES, MetricProblem, MetricsError};
use crate::layout::Layout;
use crate::mending::Mender;
use crate::metric::Metric;
use crate::noise::{self, Distribution, OutputNoise};
use crate::partitions::{Partition, partitions};
use crate::question::{Question, Resolver, TRUE};
use crate::rule::Rule;
use crate::source::{Shape, Source};
use crate::spec::{MetricsSpec, Proof};
use crate::term::{Factor, Part, Term};

/// What a circuit's inputs and outputs mean.
#[derive(Debug, Default)]
pub struct Plan {
    /// The rules under which the task was compiled.
    pub edition: Edition,
    /// Each thing that is read from a client.
    pub sources: Vec<Source>,
    /// The first metric that reads each source.
    pub(crate) source_names: Vec<String>,
    pub(crate) columns: Columns,
    /// The sources whose author wrote `clamp = true`, which holds for files too.
    pub(crate) clamped_in_files: HashSet<usize>,
    pub(crate) mender: Mender,
    /// The sources that count their adjusted values on an input. These follow all other inputs.
    pub(crate) counters: IndexSet<usize>,
    /// The term that totals a source's adjusted values, for each source that can have any.
    pub adjusted: BTreeMap<usize, Term>,
    /// What each metric asks, by the metric's name.
    pub questions: IndexMap<String, Question>,
    /// The term that each of the circuit's outputs sums.
    pub outputs: IndexSet<Term>,
    /// The noise of each output. It is empty if the totals are exact.
    pub noise: Vec<OutputNoise>,
    /// Whether clients count by their weight.
    pub is_weighted: bool,
}

impl Plan {
    pub(crate) fn compile(file: &MetricsSpec) -> Result<(Self, Circuit), MetricsError> {
        let is_weighted = file.max_weight.is_some();
        let mut plan = Self { edition: file.edition, is_weighted, ..Self::default() };
        let mut layout = Layout::new(CircuitBuilder::new(match file.proof {
            Proof::Bits | Proof::Compact => RangeProofs::Bits,
            Proof::Bulletproofs => RangeProofs::Bulletproofs,
        }));
        let metrics = plan.add_sources(file, &mut layout)?;
        if !file.edition.is_v1() {
            plan.share_flags(&mut layout);
        }
        let rules = plan.resolve(file, metrics, &mut layout)?;
        if !file.edition.is_v1() {
            plan.add_adjustments(if file.clamps() { rules } else { Vec::new() }, &mut layout)?;
        }
        if !file.records.is_empty() {
            layout.builder.tie_to_record();
        }
        if let Some(key) = file.collector {
            layout.builder.release_to(key);
        }
        // All gates are laid, so no later product is read by one.
        if file.proof == Proof::Compact {
            layout.builder.make_compact();
        }
        let noise_bounds = plan.add_outputs(file, &mut layout)?;
        if file.proof == Proof::Compact && plan.noise.is_empty() {
            plan.leave_out_sums(&mut layout.builder);
        }
        let circuit = layout.builder.build_noisy(noise_bounds, is_weighted);
        if circuit.element_count() > MAX_ELEMENTS {
            return Err(MetricsError::TooManyElements);
        }
        Ok((plan, circuit))
    }

    /// Whether its totals have Gaussian noise.
    pub fn is_gaussian(&self) -> bool {
        self.noise.first().is_some_and(|noise| noise.distribution() == Distribution::Gaussian)
    }

    /// Lays the inputs of every metric, and returns the metrics by name, each with its source.
    fn add_sources<'a>(
        &mut self,
        file: &'a MetricsSpec,
        layout: &mut Layout,
    ) -> Result<HashMap<&'a str, (&'a Metric, Option<usize>)>, MetricsError> {
        let required = file.metrics.iter().filter(|metric| metric.is_required());
        let required: HashSet<_> = required.flat_map(Metric::columns).collect();
        let mut by_name = HashMap::new();
        for metric in &file.metrics {
            let Some(mut source) = metric.source(file.clamps()).map_err(fault(metric))? else {
                by_name.insert(metric.name(), (metric, None));
                continue;
            };
            // A value that another metric requires is never missing.
            source.is_optional &= !source.columns.iter().any(|column| required.contains(column));
            let index = self.add_source(metric, source, file.proof, layout)?;
            if metric.clamp().or(file.clamp) == Some(true) {
                self.clamped_in_files.insert(index);
            }
            by_name.insert(metric.name(), (metric, Some(index)));
        }
        Ok(by_name)
    }

    fn add_source(
        &mut self,
        metric: &Metric,
        source: Source,
        proof: Proof,
        layout: &mut Layout,
    ) -> Result<usize, MetricsError> {
        if let Some(index) = self.sources.iter().position(|known| *known == source) {
            return Ok(index);
        }
        if source.width() > MAX_WIRES {
            return Err(MetricsError::TooManyWires);
        }
        self.columns.add(&source).map_err(fault(metric))?;
        layout.sources.push(source.lay(&mut layout.builder, proof == Proof::Compact));
        layout.check_size()?;
        self.source_names.push(metric.name().to_owned());
        self.sources.push(source);
        Ok(self.sources.len() - 1)
    }

    /// Has a flag borrow the wire of a count, or of an earlier flag, that reads the same column.
    ///
    /// Two totals of one column would each get noise, and so would differ.
    fn share_flags(&mut self, layout: &mut Layout) {
        let mut owners = HashMap::new();
        for (index, source) in self.sources.iter().enumerate() {
            if source.shape == Shape::Count {
                owners.insert(source.columns[0].clone(), (index, TRUE));
            }
        }
        for (index, source) in self.sources.iter_mut().enumerate() {
            if !matches!(source.shape, Shape::Flags { .. }) {
                continue;
            }
            for (flag, column) in source.columns.iter().enumerate() {
                let (owner, place) = *owners.entry(column.clone()).or_insert((index, flag));
                if owner != index {
                    source.borrowed.insert(flag, (owner, place));
                    // The flag's own wire is what `max_set` limits.
                    let own = &layout.sources[index].values[flag];
                    layout.builder.equal(own, &layout.sources[owner].values[place]);
                }
            }
        }
    }

    /// Finds what each name in a metric or a rule refers to. Lays the rules, and returns them.
    fn resolve(
        &mut self,
        file: &MetricsSpec,
        metrics: HashMap<&str, (&Metric, Option<usize>)>,
        layout: &mut Layout,
    ) -> Result<Vec<Rule>, MetricsError> {
        let folds_squares = !file.edition.is_v1();
        let resolver = Resolver { metrics, sources: &self.sources, folds_squares };
        let mut figures = 0;
        for metric in &file.metrics {
            let question = resolver.question(metric.name()).map_err(fault(metric))?;
            figures = question.size(&self.sources).saturating_add(figures);
            if figures > MAX_FIGURES {
                return Err(MetricsError::TooManyFigures);
            }
            self.questions.insert(metric.name().to_owned(), question);
        }
        let mut rules = Vec::new();
        for text in &file.rules {
            let fault = |problem| MetricsError::Rule { rule: text.clone(), problem };
            let rule =
                Rule::parse(text, &self.sources, &|name| resolver.operand(name)).map_err(fault)?;
            layout.rule(&rule).map_err(fault)?;
            layout.check_size()?;
            rules.push(rule);
        }
        Ok(rules)
    }

    /// Has devices mend `rules` and each `max_set`, and count every value that they adjust.
    fn add_adjustments(
        &mut self,
        mut rules: Vec<Rule>,
        layout: &mut Layout,
    ) -> Result<(), MetricsError> {
        for (index, source) in self.sources.iter().enumerate() {
            match source.shape {
                Shape::Flags { max_set } if source.clamps && max_set < source.width() => {
                    rules.push(Rule::of_max_set(&self.sources, index, max_set));
                }
                _ => {}
            }
        }
        self.mender = Mender::new(rules, &self.sources).ok_or(MetricsError::UnsatisfiableRules)?;

        let mended: HashSet<_> = self.mender.variables().map(|variable| variable.source).collect();
        for (index, source) in self.sources.iter().enumerate() {
            let part = if source.needs_counter() || mended.contains(&index) {
                let counter = layout.builder.integer(source.value_count() as u64);
                layout.sources[index].adjusted = Some(counter);
                self.counters.insert(index);
                Part::Adjusted
            } else if let Some(bucket) = source.misfit_bucket() {
                Part::Value(bucket)
            } else {
                continue;
            };
            self.adjusted.insert(index, Term::of(Factor { source: index, part }));
        }
        layout.check_size()
    }

    /// Has every term that a result needs summed, and returns the bound of each one's noise.
    fn add_outputs(
        &mut self,
        file: &MetricsSpec,
        layout: &mut Layout,
    ) -> Result<Vec<u64>, MetricsError> {
        let answers = self.questions.iter().flat_map(|(name, question)| {
            let terms = question.terms(&self.sources, &Term::default());
            terms.into_iter().map(move |term| (name, term))
        });
        let adjusted =
            self.adjusted.iter().map(|(source, term)| (&self.source_names[*source], term.clone()));

        let max_weight = u128::from(file.max_weight.map_or(1, |weight| weight.get()));
        let mut outputs = IndexSet::new();
        let mut maxima = Vec::new();
        let mut owners = Vec::new();
        for (name, term) in answers.chain(adjusted) {
            if term.factors().is_empty() || outputs.contains(&term) {
                continue;
            }
            let value = layout.value(&term).ok_or_else(|| self.too_wide(name, &term))?;
            maxima.push(u128::from(value.max()) * max_weight);
            owners.push(name);
            layout.builder.output(value);
            layout.check_size()?;
            outputs.insert(term);
        }

        let noise = noise::calibrate(&self.sources, &outputs, &maxima, &file.privacy);
        let bounds = Vec::from_iter(
            (0..maxima.len()).map(|output| noise.get(output).map_or(0, OutputNoise::bound)),
        );
        for (output, term) in outputs.iter().enumerate() {
            let all_noise = 2 * (1 + MAX_DECRYPTORS as u128) * u128::from(bounds[output]);
            if maxima[output] * u128::from(file.max_clients) + all_noise > MAX_TOTAL.into() {
                return Err(self.too_wide(owners[output], term));
            }
        }
        self.outputs = outputs;
        self.noise = noise;
        Ok(bounds)
    }

    /// Leaves each total that is the sum of a table's cells out of reports.
    ///
    /// A noisy total is always sent, since the sum of many noisy cells would be far less precise.
    fn leave_out_sums(&self, builder: &mut CircuitBuilder) {
        let factors = |output: usize| self.outputs[output].factors().len();
        let mut left_out = HashSet::new();
        // Totals with more factors come first, so each part is known before its whole.
        for Partition { parts, whole } in partitions(&self.sources, &self.outputs).into_iter().rev()
        {
            if let Some(whole) = whole
                && factors(whole) < factors(parts[0])
                && left_out.insert(whole)
            {
                builder.leave_out(whole, parts);
            }
        }
    }

    fn too_wide(&self, metric: &str, term: &Term) -> MetricsError {
        let numbers =
            term.factors().iter().filter_map(|factor| match self.sources[factor.source].shape {
                Shape::Numbers { scale, .. } => Some((scale.span(), factor.source)),
                _ => None,
            });
        MetricsError::TooWide {
            name: metric.into(),
            widest: numbers.max().map(|(_, source)| self.source_names[source].clone()),
            remedies: Vec::new(),
        }
    }
}

fn fault(metric: &Metric) -> impl Fn(MetricProblem) -> MetricsError {
    |problem| MetricsError::Metric { name: metric.name().into(), problem }
}
