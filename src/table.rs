//! Rows of text as a table, for the summaries of models and plans.

/// Lays out `rows` in columns, of which the first few are `text` and the rest numbers. The last line has no end.
pub fn table<const N: usize>(rows: &[[String; N]], text: usize) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let cell = |(column, (cell, width)): (usize, (&String, usize))| {
        if column < text { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") }
    };
    let line = |row: &[String; N]| {
        row.iter().zip(widths).enumerate().map(cell).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
