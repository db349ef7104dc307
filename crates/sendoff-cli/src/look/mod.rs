//! The commands that print what the store holds. Their JSON is the library's own.

pub(crate) mod list;
pub(crate) mod receipts;
pub(crate) mod show;
pub(crate) mod status;

use crate::output;

/// How many operations or receipts are in memory at once.
const PAGE: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
struct Output {
    /// Text is for people and may change; JSON, one object a line, is for scripts
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

impl Output {
    fn is_json(&self) -> bool {
        self.format == Format::Json
    }
}

fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    output::line(serde_json::to_string(value)?)
}

/// Prints the lines after a blank one, if there are any.
fn paragraph(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let mut lines = lines.into_iter().peekable();
    let blank = lines.peek().map(|_| String::new());
    blank.into_iter().chain(lines).try_for_each(output::line)
}
