//! `starpu models`

use std::collections::BTreeMap;
use std::path::PathBuf;

use plotters::prelude::*;
use serde_json::json;
use starpu_core::Runtime;
use starpu_core::policy::Timing;

use crate::Outcome;
use crate::table::{amount, table, time};

#[derive(clap::Args)]
pub struct Args {
    /// The model to show in full. Without it, all are listed.
    name: Option<String>,
    /// Draw the model's times against its operations.
    #[arg(long, value_name = "FILE.svg", requires = "name")]
    plot: Option<PathBuf>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

/// The timings of each worker and version of the code, by size.
fn series(timings: &[Timing]) -> BTreeMap<String, Vec<&Timing>> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    let has_versions = timings.iter().any(|timing| timing.fingerprint != timings[0].fingerprint);
    for timing in timings {
        let version = if has_versions { format!(", version {:04x}", timing.fingerprint >> 48) } else { String::new() };
        series.entry(format!("{}{version}", timing.worker)).or_default().push(timing);
    }
    series.values_mut().for_each(|line| line.sort_by(|a, b| size(a).total_cmp(&size(b))));
    series
}

/// A link has bytes, and no operations.
fn size(timing: &Timing) -> f64 {
    if timing.operations > 0.0 { timing.operations } else { timing.bytes.max(1.0) }
}

fn plot(name: &str, timings: &[Timing]) -> Outcome {
    let range = |value: fn(&Timing) -> f64| {
        (timings.iter().map(value).fold(f64::MAX, f64::min) / 2.0..timings.iter().map(value).fold(0.0, f64::max) * 2.0)
            .log_scale()
    };
    let (mut svg, font) = (String::new(), ("sans-serif", 15));
    {
        let page = SVGBackend::with_string(&mut svg, (800, 500)).into_drawing_area();
        page.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&page);
        chart.caption(name, ("sans-serif", 20)).margin(16).x_label_area_size(44).y_label_area_size(72);
        let mut chart = chart.build_cartesian_2d(range(size), range(Timing::seconds))?;
        let across = if timings[0].operations > 0.0 { "operations" } else { "bytes" };
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .label_style(font)
            .x_desc(across)
            .x_label_formatter(&|&size| amount(size, ""))
            .y_label_formatter(&|&seconds| time(seconds))
            .draw()?;
        for (k, (worker, line)) in series(timings).into_iter().enumerate() {
            let (colour, points) =
                (Palette99::pick(k).to_rgba(), line.iter().map(|timing| (size(timing), timing.seconds())));
            chart
                .draw_series(LineSeries::new(points, colour.filled()).point_size(3))?
                .label(worker)
                .legend(move |at| Circle::new(at, 3, colour.filled()));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(font)
            .background_style(WHITE)
            .draw()?;
        page.present()?;
    }
    Ok(svg)
}

pub fn run(args: &Args) -> Outcome {
    let stored = Runtime::builder().stored_timings()?;
    let Some(name) = &args.name else {
        let readable = stored.iter().filter_map(|(name, timings)| {
            Some((name, timings.as_ref().inspect_err(|error| eprintln!("starpu: warning: {error}")).ok()?))
        });
        let counts = readable.map(|(name, timings)| {
            (name, series(timings).len(), timings.len(), timings.iter().map(|timing| timing.count).sum::<u64>())
        });
        return match (args.json, stored.is_empty()) {
            (true, _) => crate::json(&counts.map(|(name, workers, shapes, tasks)| json!({ "name": name, "workers": workers, "shapes": shapes, "tasks": tasks })).collect::<Vec<_>>()),
            (false, true) => Ok("No timings are stored yet. A program stores them for its larger tasks when its runtime ends.\n".into()),
            (false, false) => Ok(table(["model", "workers", "shapes", "tasks timed"], counts.map(|(name, workers, shapes, tasks)| [name.clone(), workers.to_string(), shapes.to_string(), tasks.to_string()]))),
        };
    };
    let found = stored.into_iter().find(|model| model.0 == *name).map(|model| model.1).transpose()?;
    let timings = found
        .filter(|timings| !timings.is_empty())
        .ok_or(format!("no timings of `{name}` are stored; `starpu models` lists those that are"))?;
    if let Some(path) = &args.plot {
        crate::write(path, &plot(name, &timings)?)?;
    }
    let lines = series(&timings)
        .into_iter()
        .flat_map(|(worker, line)| line.into_iter().map(move |timing| (worker.clone(), timing)));
    if args.json {
        let line = |(_, timing): (_, &Timing)| {
            let Timing { worker, fingerprint, operations, bytes, count, samples, .. } = timing;
            json!({ "worker": worker, "version": format!("{fingerprint:016x}"), "operations": operations, "bytes": bytes, "seconds": timing.seconds(), "tasks": count, "samples": samples })
        };
        return crate::json(&lines.map(line).collect::<Vec<_>>());
    }
    let row = |(worker, timing): (_, &Timing)| {
        [
            worker,
            amount(timing.operations, ""),
            amount(timing.bytes, "B"),
            time(timing.seconds()),
            timing.count.to_string(),
        ]
    };
    Ok(table(["worker", "operations", "data", "time", "tasks timed"], lines.map(row)))
}
