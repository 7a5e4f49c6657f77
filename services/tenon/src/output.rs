//! What the commands share in printing.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use clap::ValueEnum;
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

/// As AWS counts a month.
pub const HOURS_PER_MONTH: f64 = 730.0;
const BAR_WIDTH: usize = 10;

#[derive(Debug, Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Writes to standard output, and returns whether anyone still reads it.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> io::Result<bool> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // The reader has all that it wants, as with `| head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn tell(label: &str, message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{label}: {}", printable(message));
}

/// Keeps text from a manifest or a cluster from moving the cursor or starting a line of its own.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

pub fn write_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut impl Write,
) -> io::Result<()> {
    write_wide_table(&header.map(str::to_owned), rows.map(Vec::from), out)
}

/// For a table whose columns the user chooses.
pub fn write_wide_table(
    header: &[String],
    rows: impl Iterator<Item = Vec<String>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.into_iter().map(|cell| printable(&cell))));
    for (column, title) in table.column_iter_mut().zip(header) {
        column.set_padding((0, 2));
        if title.contains('$') || matches!(title.as_str(), "PODS" | "NODES" | "EVICTIONS") {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "{}\n", table.trim_fmt())
}

/// Leaves out a table that has no rows.
pub fn write_rows<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_some() { write_table(header, rows, out) } else { Ok(()) }
}

/// As in `a, b, and 2 more`.
pub fn first_few(most: usize, items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let hidden = items.len().saturating_sub(most);
    let shown = items.take(most).join(", ");
    if hidden > 0 { format!("{shown}, and {hidden} more") } else { shown }
}

pub fn bar(requested: f64, allocatable: f64) -> String {
    let share = if allocatable > 0.0 { (requested / allocatable).clamp(0.0, 1.0) } else { 0.0 };
    let filled = (share * BAR_WIDTH as f64).round() as usize;
    format!("{}{} {:>3.0}%", "█".repeat(filled), "░".repeat(BAR_WIDTH - filled), share * 100.0)
}

pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Follows any output that has a [`mark`].
const ESTIMATE_LEGEND: &str = "~ marks an estimate: no price is listed for an instance type.";

/// What stands before a price, or a sum of prices.
pub fn mark(is_estimate: bool) -> &'static str {
    if is_estimate { "~" } else { "" }
}

/// For a table's cell.
pub fn price(per_hour: f64, is_estimate: bool) -> String {
    format!("{}{per_hour:.4}", mark(is_estimate))
}

/// For a sentence.
pub fn bill(per_hour: f64, is_estimate: bool) -> String {
    let mark = mark(is_estimate);
    format!("{mark}${per_hour:.4} per hour, {mark}${:.2} per month", per_hour * HOURS_PER_MONTH)
}

pub fn write_legend(has_estimates: bool, out: &mut impl Write) -> io::Result<()> {
    if has_estimates { writeln!(out, "{ESTIMATE_LEGEND}") } else { Ok(()) }
}
