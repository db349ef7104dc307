//! Aligned columns, printed a page at a time. A column only ever widens, so a long listing needs no
//! more memory than one page.

use unicode_width::UnicodeWidthStr;

use crate::output;

/// A longer cell pushes the rest of its own row to the right, not every row's.
const WIDEST: usize = 60;

#[derive(Default)]
pub(crate) struct Table {
    widths: Vec<usize>,
    heading: Option<Vec<String>>,
}

impl Table {
    /// A table whose heading is printed above its first row, if it ever has one.
    pub(crate) fn headed(heading: &[&str]) -> Self {
        Self { widths: Vec::new(), heading: Some(heading.iter().map(|&h| h.into()).collect()) }
    }

    /// The lines of these rows.
    pub(crate) fn lines(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
        let inert = |row: Vec<String>| row.iter().map(|cell| output::inert(cell)).collect();
        let mut rows: Vec<Vec<String>> = rows.into_iter().map(inert).collect();
        if !rows.is_empty() {
            rows.splice(..0, self.heading.take());
        }
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().min(WIDEST).max(*width);
            }
        }
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + 2)
        };
        let line = |row: &Vec<String>| row.iter().zip(&self.widths).map(pad).collect::<String>();
        rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
    }

    pub(crate) fn print(
        &mut self,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> anyhow::Result<()> {
        self.lines(rows).iter().try_for_each(output::line)
    }
}

/// A row of anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_what_the_terminal_shows_and_the_heading_comes_once() {
        let mut table = Table::headed(&["ID", "STATE"]);
        assert!(table.lines([]).is_empty());
        let first = table.lines([row!["牛奶", "held"], row!["\x07", "queued"]]);
        assert_eq!(first, ["ID      STATE", "牛奶    held", r"\u0007  queued"]);
        assert_eq!(table.lines([row!["a", ""], row!["b", 2]]), ["a", "b       2"]);
    }
}
