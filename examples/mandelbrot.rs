//! The Mandelbrot set: a loop whose length differs from pixel to pixel.

mod common;

use std::path::PathBuf;

use clap::Parser;
use starpu::prelude::*;

#[device]
const LIMIT: u32 = 500;

#[device]
fn escape_time(c: Complex<f32>) -> u32 {
    let (mut z, mut steps) = (Complex::new(0.0, 0.0), 0);
    while steps < LIMIT && z.norm_sqr() <= 4.0 {
        z = z * z + c;
        steps += 1;
    }
    steps
}

#[codelet]
fn render(width: usize, height: usize, pixels: &mut [[u8; 3]]) {
    let scale = 3.2 / width as f32;
    for (y, x) in parallel((0..height, 0..width)) {
        let steps = escape_time(Complex::new(x as f32 * scale - 2.3, (y as f32 - height as f32 / 2.0) * scale));
        let glow = if steps == LIMIT { 0.0 } else { (steps as f32 / 60.0).sqrt() };
        pixels[y * width + x] =
            [(300.0 * glow * glow) as u8, (230.0 * glow) as u8, (600.0 * glow * (1.0 - 0.6 * glow)) as u8];
    }
}

/// Draws the Mandelbrot set into a PNG file.
#[derive(Parser)]
struct Args {
    /// The width in pixels [default: 1920]
    #[arg(long, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(2..=32_768))]
    size: Option<usize>,
    /// Where the picture goes.
    #[arg(long, default_value = "mandelbrot.png")]
    output: PathBuf,
    #[command(flatten)]
    common: common::Common,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Args { size, output, common } = Args::parse();
    let width = common.size(size, 1920, 320);
    let height = width * 3 / 4;
    let rt = Runtime::new()?;
    let pixels = rt.temporary(width * height);
    let seconds = common::best_of(3, &rt, || common.submit(&rt, render::task(width, height, &pixels)).map(drop))?;
    let (pixels, mut wanted) = (pixels.into_inner()?, vec![[0; 3]; width * height]);
    let direct = common::time_direct(|| render(width, height, &mut wanted));
    common::check(pixels == wanted, "the picture differs from the direct call's")?;

    let file = std::fs::File::create(&output).map_err(|error| format!("{}: {error}", output.display()))?;
    let mut encoder = png::Encoder::new(std::io::BufWriter::new(file), width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    common::report(&rt, &format!("{} ({width} x {height})", output.display()), seconds, direct);
    Ok(())
}
