//! What a device gives: its attributes or its policy and any weight, once, and then readings.

use heli_core::{
    Column, Content, Domain, ValueError, Values, columns_set, content_of, one_of, position,
};
use heli_stream::{Cell, Tick};

use super::{Consent, NOTHING, StreamPlan, WEIGHT};

impl StreamPlan {
    /// The values that start a stream.
    pub fn columns(&self) -> Vec<Column> {
        self.cell_columns().into_iter().chain(self.weight_column()).collect()
    }

    fn weight_column(&self) -> Option<Column> {
        self.max_weight.map(|most| Column {
            name: WEIGHT.into(),
            domain: Domain::Number,
            is_optional: false,
            allowed: format!("a whole number from 1 to {most}"),
        })
    }

    /// The number by which the device multiplies its readings. It is 1 in a task with no `max_weight`.
    pub fn weight(&self, values: &Values) -> Result<u16, ValueError> {
        let Some((Column { name, allowed, .. }, most)) = self.weight_column().zip(self.max_weight)
        else {
            return Ok(1);
        };
        match content_of(values, &name) {
            Some(&Content::Number(weight))
                if (1.0..=most.into()).contains(&weight) && weight.fract() == 0.0 =>
            {
                Ok(weight as u16)
            }
            Some(_) => Err(ValueError::NotAllowed { column: name, allowed }),
            None => Err(ValueError::Missing(name)),
        }
    }

    /// The values that decide a device's cell.
    fn cell_columns(&self) -> Vec<Column> {
        let column = |name: &str, domain, allowed| Column {
            name: name.into(),
            domain,
            is_optional: false,
            allowed,
        };
        let category = |name: &str, values: &Vec<String>| {
            column(name, Domain::Category(values.clone()), one_of(values))
        };
        let purposes = &self.dimensions[0].1;
        match self.consent {
            None => self.dimensions.iter().map(|(name, values)| category(name, values)).collect(),
            Some(Consent::Set) => purposes
                .iter()
                .map(|name| column(name, Domain::Flag, "true or false".into()))
                .collect(),
            Some(_) => vec![category("policy", &[&[NOTHING.into()], &purposes[..]].concat())],
        }
    }

    /// The device's cell. In a task with unchecked keys, it is the cells of its set, or its bound.
    pub fn points(&self, values: &Values) -> Result<Vec<Cell>, ValueError> {
        let columns = self.columns();
        if let Some(unknown) =
            columns_set(values).find(|name| columns.iter().all(|column| column.name != **name))
        {
            return Err(ValueError::Unknown(unknown.clone()));
        }
        let mut cell = 0;
        let mut set = Vec::new();
        for (index, Column { name, domain, allowed, .. }) in (0..).zip(self.cell_columns()) {
            let not_allowed =
                || ValueError::NotAllowed { column: name.clone(), allowed: allowed.clone() };
            match (
                content_of(values, &name).ok_or_else(|| ValueError::Missing(name.clone()))?,
                domain,
            ) {
                (Content::Bool(allows), Domain::Flag) => set.extend(allows.then_some(index)),
                (value, Domain::Category(all)) => {
                    cell = cell * all.len() + position(&all, value).ok_or_else(not_allowed)?;
                }
                _ => return Err(not_allowed()),
            }
        }
        Ok(match self.consent {
            Some(Consent::Set) if self.has_checked_keys() => {
                vec![set.iter().map(|purpose| 1 << purpose).sum()]
            }
            Some(Consent::Set) => set,
            Some(Consent::Equality) => {
                vec![cell.checked_sub(1).unwrap_or(self.cell_count()) as Cell]
            }
            Some(Consent::Threshold) | None => vec![cell as Cell],
        })
    }

    /// Refuses a reading whose tick or value is beyond the task's.
    pub fn check_reading(&self, tick: Tick, value: u64) -> Result<(), ValueError> {
        let beyond = |column: &str, most| {
            Err(ValueError::NotAllowed {
                column: column.into(),
                allowed: format!("a whole number from 0 to {most}"),
            })
        };
        match self.last_tick() {
            last if tick > last => beyond("tick", last),
            _ if value > self.max => beyond("value", self.max),
            _ => Ok(()),
        }
    }
}
