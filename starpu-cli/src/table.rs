//! Figures for people to read.

use std::time::Duration;

/// Lines up rows under a heading. The first column is on the left, and the others on the right.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    // A user's text must not steer the terminal.
    let rows: Vec<_> = [heading.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| cell.replace(char::is_control, " ")))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|k| rows.iter().map(|row| row[k].chars().count()).max().unwrap_or(0));
    let cell = |(k, cell): (usize, &String)| {
        if k == 0 { format!("{cell:<0$}", widths[0]) } else { format!("  {cell:>0$}", widths[k]) }
    };
    rows.iter().map(|row| row.iter().enumerate().map(cell).collect::<String>().trim_end().to_owned() + "\n").collect()
}

pub fn time(seconds: f64) -> String {
    format!("{:.1?}", Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}

/// Such as `1.5 MB`.
pub fn amount(value: f64, unit: &str) -> String {
    let power = (value.max(1.0).log10() as usize / 3).min(4);
    format!("{:.1} {}{unit}", value / 1e3f64.powi(power as i32), ["", "k", "M", "G", "T"][power])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
