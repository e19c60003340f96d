//! The rate of each contender on each shape, beside the roofline.

use plotters::prelude::*;

use crate::OURS;
use crate::common::Results;

pub fn draw(path: &str, results: &Results, shapes: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let rate = |name: &str, shape: &String| results.get(name, shape).unwrap_or(0.0);
    let mut shapes: Vec<_> = shapes.iter().collect();
    shapes.sort_by(|a, b| rate("roofline", a).total_cmp(&rate("roofline", b)));
    let top = shapes.iter().map(|shape| rate("roofline", shape)).fold(1.0, f64::max) * 1.1;

    let page = SVGBackend::new(path, (900, 420)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page);
    let mut chart =
        chart.margin(12).x_label_area_size(40).y_label_area_size(56).build_cartesian_2d(0..shapes.len(), 0.0..top)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .disable_x_mesh()
        .label_style(("sans-serif", 15))
        .y_label_formatter(&|rate| format!("{rate:.0}"))
        .x_desc("DeepBench's skinny shapes, in the order of their roofline")
        .y_desc("GFLOP/s")
        .draw()?;
    let points = |names: &[&str]| {
        let best = |shape| names.iter().map(|name| rate(name, shape)).fold(0.0, f64::max);
        shapes.iter().map(|shape| best(shape)).enumerate().collect::<Vec<_>>()
    };
    chart
        .draw_series(LineSeries::new(points(&["roofline"]), BLACK))?
        .label("roofline")
        .legend(|(x, y)| PathElement::new([(x - 8, y), (x + 8, y)], BLACK));
    for (label, names, colour) in [
        (OURS, &[OURS][..], RGBColor(213, 94, 0)),
        ("OpenBLAS", &["OpenBLAS"], RGBColor(0, 114, 178)),
        ("the best of MKL, gemm and faer", &["MKL", "gemm", "faer"], RGBColor(160, 160, 160)),
    ] {
        let dot = move |at| Circle::new(at, 3, colour.filled());
        chart
            .draw_series(points(names).into_iter().map(dot))?
            .label(label)
            .legend(move |at| Circle::new(at, 3, colour.filled()));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(page.present()?)
}
