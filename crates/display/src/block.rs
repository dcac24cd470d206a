//! Text and tables that are not yet laid out.

/// One part of a description.
pub enum Block {
    /// A paragraph. Its line breaks suit a terminal.
    Text(String),
    /// A table.
    Table(Table),
}

/// Rows of text under a header.
pub struct Table {
    /// The name of each column, which may be empty.
    pub header: Vec<String>,
    /// The places of the columns that hold numbers, and so are aligned to the right.
    pub numeric: Vec<usize>,
    /// Each row has a cell for each column.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Makes a table, with the columns in `numeric` aligned to the right.
    pub fn new<const N: usize>(
        header: [&str; N],
        numeric: &[usize],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            header: header.map(String::from).into(),
            numeric: numeric.into(),
            rows: rows.into_iter().map(Vec::from).collect(),
        }
    }
}

impl From<String> for Block {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}
