//! Parallel loops: disjoint writes, accumulations and launch-time checks.

use starpu::prelude::*;

use crate::common::*;

fn assert_all_disjoint(codelet: &starpu::Codelet) {
    let writes: Vec<_> = codelet.report().lines().filter(|line| line.contains("write to")).collect();
    assert!(!writes.is_empty() && writes.iter().all(|line| line.contains(": disjoint")), "{}", codelet.report());
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
    assert_eq!(x.len(), y.len());
    for i in parallel(0..y.len()) {
        y[i] += a * x[i];
    }
}

#[test]
fn axpy_needs_no_check_in_its_loop() {
    assert_reports(axpy::codelet(), "index into `x`: proved");
    for n in [1, 255, 257, 1000] {
        agree!(axpy(val 0.3f32, ref floats(n), mut floats(n + 1)[1..].to_vec()));
    }
}

#[test]
#[ignore = "large, so that chunks are shared and grids stride: it runs in release builds"]
fn large_loops_agree() {
    let n = 17_000_003;
    for (target, y) in on_each!(axpy(val 2.0f32, ref vec![1.0f32; n], mut vec![3.0f32; n])) {
        assert!(y.unwrap().0.iter().all(|&y| y == 5.0), "on {target}");
    }
    agree!(stencil(val Grid { nx: 70, ny: 50, nz: 90 }, ref floats(315_000), mut vec![0.0f32; 315_000]));
    agree!(accumulate(ref seeded(300_000, |rng| rng.u32(..)), mut vec![0u32; 16], mut vec![0u8; 5], mut vec![0i64; 3], mut vec![1.0f32; 4], mut One(0u32)));
}

#[codelet]
fn patterns(x: &[i32], reversed: &mut [i32], spread: &mut [i32], mirrored: &mut [i32]) {
    let n = x.len();
    for i in parallel(0..n) {
        reversed[n - 1 - i] = x[i];
        let odd = 2 * i + 1;
        spread[odd] = spread[2 * i] + x[i];
    }
    for i in parallel(0..n / 2) {
        mirrored.swap(i, n - 1 - i);
    }
    for i in parallel((0..n - 1).step_by(2)) {
        (mirrored[i], mirrored[i + 1]) = (mirrored[i] + mirrored[i + 1], mirrored[i] - mirrored[i + 1]);
    }
}

#[test]
fn reversed_strided_and_mirrored_writes_are_disjoint() {
    assert_all_disjoint(patterns::codelet());
    let x: Vec<i32> = (0..11).collect();
    agree!(patterns(ref x, mut vec![0; 11], mut (0..22).collect::<Vec<i32>>(), mut x));
}

#[device]
#[derive(Clone, Copy)]
struct Grid {
    nx: usize,
    ny: usize,
    nz: usize,
}

#[codelet]
fn stencil(g: Grid, u: &[f32], v: &mut [f32]) {
    for (z, y, x) in parallel((1..g.nz - 1, 1..g.ny - 1, 1..g.nx - 1)) {
        let at = (z * g.ny + y) * g.nx + x;
        v[at] = u[at - 1] + u[at + 1] + u[at - g.nx] + u[at + g.nx] + u[at - g.nx * g.ny] + u[at + g.nx * g.ny]
            - 6.0 * u[at];
    }
}

#[test]
fn a_flat_interior_is_disjoint_and_keeps_no_check() {
    assert_all_disjoint(stencil::codelet());
    assert!(!stencil::codelet().report().contains("kept"), "{}", stencil::codelet().report());
    agree!(stencil(val Grid { nx: 7, ny: 5, nz: 6 }, ref floats(210), mut vec![0.0f32; 210]));
    assert_eq!(stencil::codelet().fallbacks(), 0);
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn product(a: MatrixRef<f64>, b: MatrixRef<f64>, mut c: MatrixMut<f64>, mut d: MatrixMut<f64>) {
    assert!(a.rows() == c.rows() && a.cols() == b.rows() && b.cols() == c.cols());
    for (i, j) in parallel((0..c.rows(), 0..c.cols())) {
        c[(i, j)] = (0..a.cols()).map(|k| a[(i, k)] * b[(k, j)]).sum();
    }
    for j in parallel(0..d.cols()) {
        for k in 1..d.rows() {
            d[(k, j)] += d[(k - 1, j)];
        }
    }
    for (i, j) in parallel((0..d.rows(), 0..d.rows())) {
        if j < i {
            (d[(i, j)], d[(j, i)]) = (d[(j, i)], d[(i, j)]);
        }
    }
}

#[test]
fn matrices_are_written_by_element_by_column_and_across_the_diagonal() {
    assert_all_disjoint(product::codelet());
    let padded = Matrix::from_padded(5, 3, 8, doubles(21)).unwrap();
    agree!(product(ref padded, ref matrix(3, 6), mut Matrix::<f64>::zeros(5, 6), mut matrix(4, 4)));
}

#[codelet]
fn flat_forms(n: usize, block: usize, a: &mut [f64], b: &mut [f64]) {
    for k in 0..n {
        for (i, j) in parallel((k + 1..n, k + 1..n)) {
            a[i * n + j] -= a[i * n + k] * a[k * n + j];
        }
    }
    for at in parallel(0..n * n) {
        let (row, col) = (at / n, at % n);
        b[row * n + col] = a[col * n + row];
    }
    for start in parallel((0..n * n).step_by(block)) {
        for at in start + 1..(start + block).min(n * n) {
            b[at] += b[at - 1];
        }
    }
    for row in parallel(0..n) {
        b[row * n..(row + 1) * n].reverse();
    }
}

#[test]
fn row_major_code_is_proved_too() {
    assert_all_disjoint(flat_forms::codelet());
    agree!(flat_forms(val 5usize, val 4usize, mut doubles(25), mut vec![0.0; 25]));
    assert_eq!(flat_forms::codelet().fallbacks(), 0, "{}", flat_forms::codelet().report());
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn overlapping(n: usize, shift: usize, stride: usize, y: &mut [u32], z: &mut [u32]) {
    for i in parallel(0..n) {
        y[i + shift] = y[i].wrapping_mul(3) + 1;
    }
    for (i, j) in parallel((0..n, 0..3usize)) {
        z[j * stride + i] = z[j * stride + i].wrapping_mul(5).wrapping_add((i + j) as u32);
    }
}

#[test]
fn a_failed_launch_check_runs_the_loop_in_order() {
    assert_reports(overlapping::codelet(), "write to `y`: disjoint if the launch check passes, else in order");
    for (shift, stride) in [(300usize, 300usize), (1, 7), (0, 0)] {
        agree!(overlapping(val 300usize, val shift, val stride, mut vec![1u32; 600], mut vec![1u32; 900]));
    }
}

#[codelet]
fn wrap_round(n: usize, stride: usize, y: &mut [u32]) {
    for i in parallel(0..n) {
        let at = i.wrapping_mul(stride);
        y[at] = y[at].wrapping_mul(7) + i as u32 % 5;
    }
}

#[test]
fn an_index_that_wraps_is_not_taken_for_disjoint() {
    // Every second iteration would hit element 0, and the others are out of bounds.
    fails!(["index 9223372036854775808"] wrap_round(val 4usize, val 1usize << 63, mut vec![1u32; 4]));
    agree!(wrap_round(val 300usize, val 0usize, mut vec![1u32; 1]));
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn accumulate(x: &[u32], counts: &mut [u32], narrow: &mut [u8], wide: &mut [i64], real: &mut [f32], flags: &mut u32) {
    let (mut any_odd, mut bits, mut least, mut product) = (false, 0u32, u32::MAX, 1u32);
    for i in parallel(0..x.len()) {
        let v = x[i];
        counts[(v % 16) as usize] += 1;
        narrow[v as usize % narrow.len()] ^= v as u8;
        wide[v as usize % 3] = wide[v as usize % 3].min(-(v as i64));
        real[v as usize & 3] -= (v & 7) as f32;
        if v & 1 == 1 {
            any_odd = true;
        }
        bits |= 1 << (v % 20);
        least = least.min(v);
        product = product.wrapping_mul(v | 1);
    }
    *flags = bits ^ least ^ product ^ any_odd as u32;
}

#[test]
fn accumulations_become_atomics_and_reductions() {
    assert_reports(accumulate::codelet(), "write to `counts`: atomic");
    assert_reports(accumulate::codelet(), "write to `any_odd`: reduction");
    agree!(accumulate(ref seeded(700, |rng| rng.u32(..)), mut vec![0u32; 16], mut vec![0u8; 5], mut vec![0i64; 3], mut vec![1.0f32; 4], mut One(0u32)));
}

#[codelet]
fn sums(x: &[f32], at: usize, out: &mut [f32], marks: &mut [u8], z: &mut Complex<f64>) {
    for i in parallel(0..x.len()) {
        if x[i] > -5.0 {
            out[at] += x[i];
        }
        marks[i % 3] = 1;
        *z += Complex::new(1.0, i as f64);
    }
}

/// Two devices of a kind may add in different orders.
fn submit_to_the_first(target: Target, task: Task<'_>) {
    RT.submit(if target == Target::Cpu { task.on(target) } else { task.on_device(target, 0) }).unwrap();
}

#[test]
fn a_float_sum_has_the_same_bits_on_every_run() {
    assert_reports(sums::codelet(), "write to `out`: reduction");
    let (x, z) = (floats(5000), One(Complex::new(0.0, 0.0)));
    for target in targets().filter(|target| *target != Target::Fpga) {
        let [first, second] = [(); 2].map(|()| {
            let (x, out, marks, z) =
                (x.register(&RT), RT.register(vec![0.0f32; 2]), RT.register(vec![0u8; 4]), z.register(&RT));
            submit_to_the_first(target, sums::task(&x, 1, &out, &marks, &z));
            (out.into_inner().unwrap(), marks.into_inner().unwrap(), One::take(z).unwrap())
        });
        assert_same_bits(target, &first, &second);
        assert!((f64::from(first.0[1]) - x.iter().map(|&x| f64::from(x)).sum::<f64>()).abs() < 1e-2);
        assert_eq!((first.1, first.2), (vec![1, 1, 1, 0], One(Complex::new(5000.0, 12_497_500.0))));
    }
    // An accumulation that no iteration reaches may be out of bounds.
    agree!(sums(ref vec![-9.0f32], val 99usize, mut vec![0.0f32; 2], mut vec![0u8; 4], mut z));
}

#[codelet]
fn scatter(to: &[u32], x: &[i32], y: &mut [i32]) {
    // SAFETY: the tests pass a permutation.
    for i in unsafe { parallel_unchecked(0..x.len()) } {
        y[to[i] as usize] = x[i];
    }
}

#[test]
fn an_unchecked_scatter_still_checks_its_bounds() {
    assert_eq!(agree!(scatter(ref vec![2u32, 0, 1], ref vec![1, 2, 3], mut vec![0; 3])), (vec![2, 3, 1],));
    fails!(["index 3"] scatter(ref vec![3u32], ref vec![1], mut vec![0; 3]));
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn spmv(a: CsrRef<f32>, x: &[f32], y: &mut [f32]) {
    assert!(a.cols() == x.len() && a.rows() == y.len());
    for i in parallel(0..a.rows()) {
        let mut sum = 0.0;
        for k in a.row_range(i) {
            sum += a.values()[k] * x[a.columns()[k] as usize];
        }
        y[i] = sum;
    }
}

#[test]
fn a_csr_needs_no_check_in_its_loop_and_splits_with_its_vector() {
    assert!(
        !spmv::codelet().report().contains("kept") && !spmv::codelet().report().contains("hoisted"),
        "{}",
        spmv::codelet().report()
    );
    let a = Csr::new(5, 4, vec![0, 2, 2, 3, 6, 6], vec![3, 0, 1, 0, 1, 2], floats(6)).unwrap();
    let (wanted,) = agree!(spmv(ref a, ref floats(4), mut vec![9.0f32; 5]));
    for target in targets() {
        let (a, x, y) = (RT.register(a.clone()), RT.register(floats(4)), RT.register(vec![9.0; 5]));
        for (a, y) in a.split(7).iter().zip(&y.split(7)) {
            RT.submit(spmv::task(a, &x, y).on(target)).unwrap();
        }
        assert_same_bits(target, &y.into_inner().unwrap(), &wanted);
    }
}

#[codelet]
fn nested(y: &mut [i16]) {
    for i in parallel(-3i8..=2) {
        for (j, k) in parallel((0..2u16, 0..2u64)) {
            y[(i + 3) as usize * 4 + j as usize * 2 + k as usize] = i as i16 * 100 + j as i16;
        }
    }
}

#[test]
fn ranges_may_have_any_integer_type_and_loops_may_nest() {
    agree!(nested(mut vec![0i16; 24]));
}

#[codelet]
fn blend(skip: usize, weights: &[u8], x: &[f32], y: &mut [f32], marks: &mut [i16], high: &mut u32) {
    let x = &x[skip..];
    for i in parallel(0..y.len()) {
        y[i] = y[i] * f32::from(weights[i]) + x[i];
        marks[i] = marks[i].wrapping_add(1);
        if y[i] > 100.0 {
            marks[i] = i as i16;
            *high += 1;
        }
    }
}

#[test]
fn wide_loads_leave_no_element_out_at_any_length_or_alignment() {
    assert!(blend::codelet().source(Target::Cuda).unwrap().contains("sp_store_i16x4"));
    for (n, skip) in [(1, 0), (3, 4), (4, 0), (1027, 0), (1027, 1), (100_002, 8)] {
        let (weights, marks) = (seeded(n, |rng| rng.u8(..)), vec![7; n + 3]);
        agree!(blend(val skip, ref weights, ref floats(n + skip), mut floats(n), mut marks, mut One(0)));
    }
}

#[codelet(target = "cpu,cuda,opencl,fpga")]
fn sum_from(skip: usize, x: &[f32], sum: &mut f32) {
    let (x, mut total) = (&x[skip..], 0.5);
    for i in parallel(0..x.len()) {
        total += x[i];
    }
    *sum = total;
}

#[test]
fn a_float_sum_takes_two_launches_and_has_the_same_bits_at_any_alignment() {
    let source = sum_from::codelet().source(Target::Cuda).unwrap();
    assert!(source.contains("sp_load_f32x4") && source.matches("__global__").count() == 2, "{source}");
    for target in targets() {
        for n in [0, 3, 1027, 30_002] {
            let [aligned, other] = [4, 1].map(|skip| {
                let (x, sum) = (RT.register([vec![9.0; skip], floats(n)].concat()), RT.variable(0.0f32));
                submit_to_the_first(target, sum_from::task(skip, &x, &sum));
                sum.into_inner().unwrap()
            });
            assert_same_bits(target, &other, &aligned);
            let wanted = floats(n).into_iter().map(f64::from).sum::<f64>() + 0.5;
            assert!((f64::from(aligned) - wanted).abs() < 1e-2, "on {target}");
        }
    }
}

#[codelet]
fn tally(skip: usize, x: &[u16], bins: &mut [u32]) {
    let x = &x[skip..];
    for i in parallel(0..x.len()) {
        bins[x[i] as usize] += 1;
    }
}

#[test]
fn a_histogram_with_wide_loads_keeps_its_check() {
    assert!(tally::codelet().source(Target::Cuda).unwrap().contains("sp_load_u16x8"));
    for (n, skip) in [(5, 0), (1027, 1), (20_003, 8)] {
        let mut x = seeded(n, |rng| rng.u16(..2000));
        agree!(tally(val skip, ref x, mut vec![3u32; 2000]));
        x[n / 2] = 2000;
        fails!(["index 2000"] tally(val skip, ref x, mut vec![3u32; 2000]));
    }
}
