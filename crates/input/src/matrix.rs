//! A NumPy `.npy` file with a row for each client. It may be larger than memory, so it is read twice.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use heli_task::{Vector, vector_parts};
use heli_vector::Encoding;

use crate::npy::Array;
use crate::problems::Problems;
use crate::{Reading, counted};

/// A file whose rows have been checked.
#[derive(Clone)]
pub struct Matrix {
    path: PathBuf,
    encoding: Encoding,
    rows: usize,
    /// The numbers of the rows that cannot be used, from 1.
    skipped: Vec<usize>,
}

impl Matrix {
    /// Checks every row of an array. It also returns notes on all that will be changed or skipped.
    pub fn check(
        path: &Path,
        encoding: Encoding,
        reading: &Reading,
    ) -> anyhow::Result<(Self, Vec<String>)> {
        let mut matrix = Self { path: path.into(), encoding, rows: 0, skipped: Vec::new() };
        let mut problems = Problems::new(reading);
        let mut clipped = 0;
        for (row, client) in rows(path, encoding)?.zip(1..) {
            let row = row?;
            let (values, weight) = vector_parts(&row);
            matrix.rows = client;
            match encoding.check(values, weight) {
                Ok(count) => clipped += count as u64,
                Err(problem) => {
                    matrix.skipped.push(client);
                    problems.add(format_args!("row {}: {problem}", client - 1));
                }
            }
        }
        let skipped = problems.finish(matrix.count())?;
        ensure!(matrix.count() > 0, "the array has no rows");
        let clipped = (clipped > 0).then(|| match encoding {
            Encoding::Levels(_) => {
                format!("Clipped {} to the task's `clip`.", counted(clipped, "value"))
            }
            Encoding::Norm(_) => {
                let vectors = counted(clipped / encoding.length() as u64, "vector");
                format!("Scaled {vectors} down to the task's `norm`.")
            }
        });
        Ok((matrix, skipped.into_iter().chain(clipped).collect()))
    }

    /// How many rows can be used.
    pub fn count(&self) -> usize {
        self.rows - self.skipped.len()
    }

    /// The numbers of those rows, from 1.
    pub fn clients(&self) -> impl Iterator<Item = usize> {
        (1..=self.rows).filter(|client| self.is_used(*client))
    }

    fn is_used(&self, client: usize) -> bool {
        client <= self.rows && self.skipped.binary_search(&client).is_err()
    }

    /// The memory that one client's vector takes.
    pub fn row_bytes(&self) -> usize {
        self.encoding.length() * size_of::<f64>()
    }

    /// Each client's number and vector.
    pub fn vectors(self) -> anyhow::Result<impl Iterator<Item = anyhow::Result<(usize, Vector)>>> {
        let rows = (1..).zip(rows(&self.path, self.encoding)?);
        let rows = rows.filter(move |(client, _)| self.is_used(*client));
        Ok(rows.map(|(client, row)| Ok((client, row?))))
    }
}

fn rows(
    path: &Path,
    encoding: Encoding,
) -> anyhow::Result<impl Iterator<Item = anyhow::Result<Vector>> + use<>> {
    let array = Array::open(path)?;
    let shape = &array.shape;
    let [count, width] = match shape[..] {
        [count, width]
            if [encoding.length(), encoding.word_count()].contains(&(width as usize)) =>
        {
            [count as usize, width as usize]
        }
        _ => bail!(
            "the array has the shape {shape:?}, and the task needs [clients, {}]{}",
            encoding.length(),
            encoding.max_weight().map_or("", |_| ", or one more column for the weights"),
        ),
    };
    Ok(array.rows(count, width).map(move |values| {
        let mut values = values.context("cannot read it")?;
        let weight = values.pop_if(|_| width > encoding.length()).unwrap_or(1.0);
        // No task allows a weight of 0, so that stands for one that is not whole.
        Ok(Vector::new(values).weighted(if f64::from(weight as u32) == weight {
            weight as u32
        } else {
            0
        }))
    }))
}
