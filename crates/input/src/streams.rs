//! A file of readings: a row for each, with its client, its tick, and the client's attributes or policy.

use std::collections::BTreeMap;
use std::iter;
use std::path::Path;

use anyhow::{Context, ensure};
use heli_task::{Column, Domain, MAX_STREAMS_PER_IDENTITY, StreamPlan, Values};

use crate::cell::Cell;
use crate::decimal::{NotRead, Notation};
use crate::line::Line;
use crate::lines::Lines;
use crate::problems::Problems;
use crate::row_problem::RowProblem;
use crate::spool::{Readings, Spool, TickValue};
use crate::{Reading, Text};

const CANNOT_SPOOL: &str = "cannot write a temporary file";

/// One client in a file of readings.
pub struct Streamer {
    /// Its attributes or its policies. There are several if they change over time.
    pub profiles: Vec<Values>,
    /// Its readings.
    pub readings: Readings,
}

impl Streamer {
    /// The index of `values` among its profiles, to which it adds them if they are new.
    fn profile_of(&mut self, values: Values) -> usize {
        self.profiles.iter().position(|known| *known == values).unwrap_or_else(|| {
            self.profiles.push(values);
            self.profiles.len() - 1
        })
    }
}

/// Checks every row, and returns the clients by name.
pub fn read_streams(
    path: &Path,
    plan: &StreamPlan,
    reading: &Reading,
) -> anyhow::Result<BTreeMap<String, Streamer>> {
    let text = Text::open(path)?;
    let (streamers, notes) = parse_streams(&text, plan, reading).context(text.name())?;
    notes.iter().for_each(|note| eprintln!("{note}"));
    Ok(streamers)
}

/// Checks every row, and returns the clients by name, with notes on what was skipped.
pub fn parse_streams(
    text: &Text,
    plan: &StreamPlan,
    reading: &Reading,
) -> anyhow::Result<(BTreeMap<String, Streamer>, Vec<String>)> {
    ensure!(
        reading.weight_column.is_none(),
        "--weight-column is not for a stream, whose `max_weight` reads the column `weight`"
    );
    let column = |name: &str, domain, allowed| Column {
        name: name.into(),
        domain,
        is_optional: false,
        allowed,
    };
    let whole =
        |name, most| column(name, Domain::Number, format!("a whole number from 0 to {most}"));
    let client = column("client", Domain::Category(Vec::new()), "a name or a number".into());
    let columns =
        [vec![client, whole("tick", plan.last_tick()), whole("value", plan.max)], plan.columns()]
            .concat();

    let lines = Lines::open(text, &columns, reading)?;
    let mut streamers = BTreeMap::new();
    let mut problems = Problems::new(reading);
    let mut spool = Spool::new()?;
    for Line { number, cells, is_summary, .. } in lines.iter() {
        if is_summary {
            problems.leave_out_summary(number);
            continue;
        }
        let row = cells.and_then(|cells| Row::read(cells, &columns, lines.notation, plan));
        match row.and_then(|row| row.check_against(&streamers)) {
            Ok(Row { client, tick, value, values }) => {
                let new = || Streamer { profiles: Vec::new(), readings: spool.new_client() };
                let streamer = streamers.entry(client).or_insert_with(new);
                let profile = streamer.profile_of(values);
                spool
                    .add(&mut streamer.readings, tick, TickValue { value, profile })
                    .context(CANNOT_SPOOL)?;
            }
            Err(problem) => problems.add(format_args!("line {number}: {problem}")),
        }
    }
    spool.finish().context(CANNOT_SPOOL)?;
    let notes = problems.finish(streamers.len())?;
    ensure!(!streamers.is_empty(), "there are no rows under the header");
    Ok((streamers, notes))
}

struct Row {
    client: String,
    tick: u64,
    value: u64,
    /// The client's attributes or policy.
    values: Values,
}

impl Row {
    fn read(
        cells: Vec<Cell>,
        columns: &[Column],
        notation: Notation,
        plan: &StreamPlan,
    ) -> Result<Self, RowProblem> {
        let whole = |index: usize| match cells[index].number(notation) {
            Ok(number) if number as u64 as f64 == number => Ok(number as u64),
            Err(NotRead::Ambiguous) => Err(RowProblem::Ambiguous(columns[index].name.clone())),
            _ => Err(RowProblem::NotAllowed(columns[index].clone())),
        };
        let client = cells[0].name().ok_or_else(|| RowProblem::NotAllowed(columns[0].clone()))?;
        let tick = whole(1)?;
        let value = whole(2)?;
        plan.check_reading(tick, value)?;
        let values = iter::zip(cells, columns)
            .skip(3)
            .map(|(cell, column)| Ok((&column.name, cell.value(column, notation)?)));
        let values: Values = values.collect::<Result<_, RowProblem>>()?;
        plan.weight(&values)?;
        Ok(Self { client, tick, value, values })
    }

    /// Refuses a row that does not fit its client's earlier ones.
    fn check_against(self, streamers: &BTreeMap<String, Streamer>) -> Result<Self, RowProblem> {
        let Some(streamer) = streamers.get(&self.client) else { return Ok(self) };
        if streamer.profiles.len() == MAX_STREAMS_PER_IDENTITY
            && !streamer.profiles.contains(&self.values)
        {
            return Err(RowProblem::TooManyProfiles);
        }
        if streamer.readings.has(self.tick) {
            return Err(RowProblem::TickTwice);
        }
        Ok(self)
    }
}
