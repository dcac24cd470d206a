//! The files that users give the CLI: task files, tables of values, and arrays of vectors.
//!
//! A table or an array is read several times, a row at a time, and never held whole. All of it is
//! checked before any of it is used.
//!
//! This crate is internal to Heli and has no stable API.

mod cell;
mod decimal;
mod header;
mod holders;
mod json_lines;
mod line;
mod lines;
mod matrix;
mod names;
mod npy;
mod problems;
mod records;
mod row_problem;
mod rows;
mod spool;
mod streams;
mod summaries;
mod table;
mod text;

use std::path::Path;

use anyhow::{Context, ensure};
use heli_crypto::Weight;
use heli_task::counted;
use heli_task::{Definition, MAX_FILE_BYTES, Name};

pub use self::holders::{Holder, Holders};
pub use self::lines::Reading;
pub use self::matrix::Matrix;
pub use self::rows::{Row, Rows};
pub use self::spool::Readings;
pub use self::streams::{Streamer, parse_streams, read_streams};
pub use self::text::{Text, read_text};

/// Reads and checks the file of a new task.
pub fn read_task(path: &Path) -> anyhow::Result<Definition> {
    Definition::from_toml(&read_text(path, MAX_FILE_BYTES)?)
        .with_context(|| path.display().to_string())
}

/// What the clients of one round will submit.
pub enum Input {
    /// A table with a row of named values for each client.
    Rows(Rows),
    /// An array with a vector for each client.
    Vectors(Matrix),
}

/// A client's number, and the weight in its credentials.
pub type Member = (usize, Weight);

impl Input {
    /// Checks every row of a file, or of standard input for `-`, and says what it changed or skipped.
    pub fn read(
        path: &Path,
        task: &Definition,
        record: Option<&Name>,
        reading: &Reading,
    ) -> anyhow::Result<Self> {
        let (input, notes) = if let Some(encoding) = task.kind().common().vector_encoding() {
            ensure!(
                path.is_file(),
                "{} is not a file; a task with a [vector] reads a .npy file twice",
                path.display()
            );
            ensure!(
                reading.weight_column.is_none(),
                "a vector's weight is its row's last column, so --weight-column is of no use"
            );
            let (matrix, notes) = Matrix::check(path, encoding, reading)
                .with_context(|| path.display().to_string())?;
            (Self::Vectors(matrix), notes)
        } else {
            let text = Text::open(path)?;
            let (rows, notes) = Rows::check(&text, task, record, reading).context(text.name())?;
            (Self::Rows(rows), notes)
        };
        notes.iter().for_each(|note| eprintln!("{note}"));
        Ok(input)
    }

    /// How many clients have a row that can be used.
    pub fn count(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.count(),
            Self::Vectors(matrix) => matrix.count(),
        }
    }

    /// Each client that has a row that can be used.
    pub fn members(&self) -> Box<dyn Iterator<Item = Member> + '_> {
        match self {
            Self::Rows(rows) => Box::new(rows.iter().map(|row| (row.client, row.weight))),
            Self::Vectors(matrix) => Box::new(matrix.clients().map(|client| (client, Weight::MIN))),
        }
    }
}
