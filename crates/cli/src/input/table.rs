//! CSV and TSV as spreadsheets save them. A cell is read only if it can mean one thing.

use anyhow::{bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use heli_task::{Column, Definition, Domain, Value, Values};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may be, under a title and notes.
const HEADER_SEARCH_ROWS: usize = 20;
const PROBLEMS_SHOWN: usize = 10;

pub(crate) fn parse(text: &str, task: &Definition) -> anyhow::Result<Vec<Values>> {
    let header = Header::find(text, task.columns())?;
    let (mut rows, mut problems, mut bad_rows) = (Vec::new(), Vec::new(), 0);
    let mut records = records(text, header.delimiter).skip(header.row + 1).peekable();
    while let Some(record) = records.next() {
        // An unclosed quote runs to the end of the file, and takes every later row with it.
        let is_unclosed = records.peek().is_none() && has_unclosed_quote(text, &record);
        let row = match is_unclosed {
            true => Err("a quote is never closed".to_owned()),
            false if record.iter().all(str::is_empty) => continue,
            false => header.values(&record, task.columns()),
        };
        match row {
            Ok(values) => rows.push(values),
            Err(problem) => {
                bad_rows += 1;
                if problems.len() < PROBLEMS_SHOWN {
                    problems.push(format!("line {}: {problem}", line(text, &record)));
                }
            }
        }
    }
    if bad_rows > problems.len() {
        problems.push(format!("and {} more", bad_rows - problems.len()));
    }
    ensure!(bad_rows == 0, "nothing was sent, because of these rows:\n  {}", problems.join("\n  "));
    ensure!(!rows.is_empty(), "there are no rows under the header");
    Ok(rows)
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // Text in memory, with rows of any length, leaves the reader nothing to fail on.
    reader.from_reader(text.as_bytes()).into_records().flatten()
}

struct Header {
    delimiter: u8,
    row: usize,
    /// Not counting unnamed columns at the end.
    width: usize,
    /// Where each of the task's columns is.
    positions: Vec<usize>,
}

impl Header {
    /// The first row that names the most of the task's columns, under any delimiter.
    fn find(text: &str, columns: &[Column]) -> anyhow::Result<Self> {
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let rows = records(text, delimiter).take(HEADER_SEARCH_ROWS).enumerate();
            rows.map(move |(row, record)| {
                (delimiter, row, Vec::from_iter(record.iter().map(str::to_lowercase)))
            })
        });
        let wanted: Vec<_> = columns.iter().map(|column| column.name.to_lowercase()).collect();
        let missing = |names: &[String]| wanted.iter().filter(|name| !names.contains(name)).count();
        let Some((delimiter, row, names)) =
            candidates.min_by_key(|(_, row, names)| (missing(names), *row))
        else {
            bail!("the file is empty");
        };

        let mut positions = Vec::new();
        for (column, wanted) in columns.iter().zip(&wanted) {
            match Vec::from_iter((0..names.len()).filter(|position| names[*position] == *wanted))[..]
            {
                [position] => positions.push(position),
                [] => bail!("no header row has the column {:?}, which the task reads", column.name),
                _ => bail!("the header has the column {:?} more than once", column.name),
            }
        }
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Self { delimiter, row, width, positions })
    }

    fn values(&self, record: &StringRecord, columns: &[Column]) -> Result<Values, String> {
        // With a cell too few or too many, the others may be under the wrong names.
        if record.len() < self.width || record.iter().skip(self.width).any(|cell| !cell.is_empty())
        {
            return Err(format!(
                "it has {} cells, and the header has {}",
                record.len(),
                self.width
            ));
        }
        let value =
            |(Column { name, domain }, position): (&Column, &usize)| match &record[*position] {
                "" => Err(format!("column {name:?} is empty, and must be {domain}")),
                cell => match parse_cell(cell, domain) {
                    Some(value) => Ok((name.clone(), value)),
                    None => Err(format!("column {name:?} must be {domain}")),
                },
            };
        columns.iter().zip(&self.positions).map(value).collect()
    }
}

fn parse_cell(cell: &str, domain: &Domain) -> Option<Value> {
    let cell = cell.to_lowercase();
    match domain {
        Domain::Flag => match without_zero_decimals(&cell) {
            "1" | "true" | "t" | "yes" | "y" => Some(true.into()),
            "0" | "false" | "f" | "no" | "n" => Some(false.into()),
            _ => None,
        },
        Domain::Integer { min, max } => {
            let integer: i64 = without_zero_decimals(&cell).parse().ok()?;
            (*min..=*max).contains(&integer).then(|| integer.into())
        }
        Domain::Category(all) => all
            .iter()
            .find(|category| category.to_lowercase() == cell)
            .map(|found| found.as_str().into()),
    }
}

/// `3.0` and `3,00` are 3. Three zeros stay, because `3.000` is three thousand in much of the world.
fn without_zero_decimals(cell: &str) -> &str {
    match cell.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => cell,
    }
}

fn has_unclosed_quote(text: &str, last: &StringRecord) -> bool {
    let rest = text[start(text, last)..].trim_end();
    rest.contains(['\n', '\r']) && rest.matches('"').count() % 2 == 1
}

/// The line that an editor shows. The reader's own count goes wrong at blank lines and CRLF.
fn line(text: &str, record: &StringRecord) -> usize {
    let before = &text[..start(text, record)];
    1 + before.matches('\n').count() + before.matches('\r').count() - before.matches("\r\n").count()
}

fn start(text: &str, record: &StringRecord) -> usize {
    let after_last_record = record.position().map_or(0, |position| position.byte() as usize);
    text.len() - text[after_last_record..].trim_start_matches(['\r', '\n']).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: &str = "name = 't'\nschedule = 'manual'\nmax_clients = 9\n\
        privacy = { min_participants = 2, max_dropout = 1 }\n\
        metrics = [{ name = 'ok', type = 'count' }, { name = 'n', type = 'number', min = -5, max = 5000 },\
        { name = 'os', type = 'histogram', categories = ['Linux', 'mac os'] }]";

    fn rows(text: &str) -> Result<Vec<Values>, String> {
        parse(text, &Definition::from_toml(TASK).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn files_as_people_save_them_read_like_the_clean_one() {
        let row =
            |ok: bool, n: i32, os: &str| Values::new().set("ok", ok).set("n", n).set("os", os);
        for text in [
            "ok,n,os\n1,-5,Linux\n0,30,mac os\n",
            "ok,n,os\r\n\r\n1,-5,Linux\r\n,,\r\n0,30,mac os",
            "Survey; May\n\nOK;N;OS;\nTRUE;-5,0;LINUX;\nfalse;30,00;Mac OS;\n",
            "os\tnote\t n \tok\nlinux \t\"two\nlines\"\t-5\tyes\n\"mac os\"\t\t+30.0\tNo\n",
        ] {
            assert_eq!(
                rows(text),
                Ok(vec![row(true, -5, "Linux"), row(false, 30, "mac os")]),
                "{text}"
            );
        }
    }

    #[test]
    fn a_problem_is_named_with_its_line() {
        for (text, message) in [
            (
                "ok,n,os\r\n\r\n1,1,Linux\r\n\r\n1,5001,Linux",
                "line 5: column \"n\" must be a whole number from -5 to 5000",
            ),
            ("ok,n,os\r1,1.000,Linux", "line 2: column \"n\" must be"),
            ("ok,n,os\n1,1.5,Linux", "line 2: column \"n\" must be"),
            ("ok,n,os\n2,1,Linux", "line 2: column \"ok\" must be true or false"),
            ("ok,n,os\n1,1,BSD", "line 2: column \"os\" must be one of Linux, mac os"),
            ("ok,n,os\n1,,Linux", "line 2: column \"n\" is empty"),
            ("ok,os,n\n1,Linux,1,200", "line 2: it has 4 cells, and the header has 3"),
            ("ok,n,os\n1,1", "line 2: it has 2 cells"),
            ("ok,n,os,note\n1,1,Linux,\"oops\n0,2,Linux,\n", "line 2: a quote is never closed"),
            ("ok,count,os\n1,1,Linux", "no header row has the column \"n\""),
            ("ok,n,os,N\n1,1,Linux,2", "the column \"n\" more than once"),
            ("ok,n,os\n", "no rows"),
            ("", "empty"),
        ] {
            let error = rows(text).unwrap_err();
            assert!(error.contains(message), "{text:?}: {error}");
        }
    }
}
