//! Random programs over overlapping parts of matrices, against a model that runs them in order.

use std::ops::Range;

use fastrand::Rng;
use starpu::prelude::*;

#[device]
fn mixed(seed: u32, from: MatrixRef<u32>, i: usize, j: usize) -> u32 {
    from[(i % from.rows(), j % from.cols())].wrapping_mul(seed | 1) ^ seed
}

#[codelet]
fn update(seed: u32, from: MatrixRef<u32>, mut to: MatrixMut<u32>) {
    for (i, j) in parallel((0..to.rows(), 0..to.cols())) {
        to[(i, j)] = to[(i, j)].rotate_left(7).wrapping_add(mixed(seed, from, i, j));
    }
}

#[codelet]
fn overwrite(seed: u32, from: MatrixRef<u32>, mut to: MatrixMut<u32>) {
    for (i, j) in parallel((0..to.rows(), 0..to.cols())) {
        to[(i, j)] = mixed(seed, from, i, j);
    }
}

#[codelet(write(to))]
fn corner(seed: u32, from: MatrixRef<u32>, mut to: MatrixMut<u32>) {
    to[(0, 0)] = mixed(seed, from, 0, 0);
}

#[codelet]
fn accumulate(seed: u32, from: MatrixRef<u32>, mut to: MatrixMut<u32>) {
    for (i, j) in parallel((0..to.rows(), 0..to.cols())) {
        to[(i, j)] = to[(i, j)].wrapping_add(mixed(seed, from, i, j));
    }
}

#[codelet(commute(to))]
fn commute(seed: u32, from: MatrixRef<u32>, to: MatrixMut<u32>) {
    accumulate(seed, from, to);
}

#[codelet(reduce(to = sum))]
fn reduce(seed: u32, from: MatrixRef<u32>, to: MatrixMut<u32>) {
    accumulate(seed, from, to);
}

#[codelet(on_host(from, to))]
fn stream(seed: u32, from: MatrixRef<u32>, to: MatrixMut<u32>) {
    update(seed, from, to);
}

/// Fails inside its kernel, where no launch can foresee it.
#[codelet]
fn fail(from: MatrixRef<u32>, mut to: MatrixMut<u32>) {
    let rows = to.rows();
    for j in parallel(0..to.cols()) {
        to[(rows + from[(0, 0)] as usize, j)] = 0;
    }
}

const SIDE: usize = 24;
/// The bytes of the largest part.
#[allow(dead_code, reason = "only the device tests limit memory")]
pub const LARGEST: usize = 4 * SIDE * SIDE;

#[derive(Clone)]
struct Part {
    root: usize,
    rows: Range<usize>,
    cols: Range<usize>,
    handle: MatrixHandle<'static, u32>,
}

/// The contents of each root, and which of its elements are poisoned.
struct Model(Vec<(Matrix<u32>, Matrix<bool>)>);

impl Model {
    fn values(&self, part: &Part) -> MatrixRef<'_, u32> {
        self.0[part.root].0.view().sub(part.rows.clone(), part.cols.clone())
    }

    fn is_poisoned(&self, part: &Part) -> bool {
        parallel((part.rows.clone(), part.cols.clone())).any(|at| self.0[part.root].1[at])
    }

    fn set_poison(&mut self, part: &Part, poisoned: bool) {
        parallel((part.rows.clone(), part.cols.clone())).for_each(|at| self.0[part.root].1[at] = poisoned);
    }

    fn zero(&mut self, part: &Part) {
        parallel((part.rows.clone(), part.cols.clone())).for_each(|at| self.0[part.root].0[at] = 0);
    }

    fn compare(&self, part: &Part, seed: u64) {
        match part.handle.read() {
            Ok(guard) => assert!(!self.is_poisoned(part) && guard.view() == self.values(part), "seed {seed}"),
            Err(error) => assert!(self.is_poisoned(part), "seed {seed}: {error}"),
        }
    }
}

fn parts(rng: &mut Rng, root: usize, whole: &MatrixHandle<'static, u32>) -> Vec<Part> {
    let mut handles = vec![whole.clone(); 4];
    handles.extend(whole.tiles(rng.usize(3..12), rng.usize(3..12)).iter().cloned());
    handles.extend(whole.split(rng.usize(1..12)).into_iter().chain(whole.split_cols(rng.usize(1..5))));
    handles.extend(
        (0..4).map(|_| whole.sub(rng.usize(..12)..rng.usize(12..=SIDE), rng.usize(..12)..rng.usize(12..=SIDE))),
    );
    let part = |handle: MatrixHandle<'static, u32>| {
        let (row, col) = handle.offset();
        Part { root, rows: row..row + handle.rows(), cols: col..col + handle.cols(), handle }
    };
    handles.into_iter().map(part).collect()
}

/// Runs the program of this seed, with each task on one of `places`, or where the runtime likes if there are none.
pub fn check(rt: &Runtime, seed: u64, places: &[(Target, usize)]) {
    let mut rng = Rng::with_seed(seed);
    let padded =
        Matrix::from_padded(SIDE, SIDE, SIDE + 3, (0..SIDE * (SIDE + 3)).map(|_| rng.u32(..)).collect()).unwrap();
    let starts = [Matrix::from_fn(SIDE, SIDE, |_, _| rng.u32(..)), padded, Matrix::zeros(SIDE, SIDE)];
    let roots = [rt.register(starts[0].clone()), rt.register(starts[1].clone()), rt.temporary_matrix(SIDE, SIDE)];
    let all: Vec<_> = roots.iter().enumerate().flat_map(|(root, whole)| parts(&mut rng, root, whole)).collect();
    let (mut model, may_fail, mut place) =
        (Model(starts.map(|start| (start, Matrix::zeros(SIDE, SIDE))).into()), seed % 3 == 2, places.first().copied());
    for _ in 0..300 {
        let ([from, to], value) = ([(); 2].map(|()| &all[rng.usize(..all.len())]), rng.u32(..));
        let overlap = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
        if from.root == to.root && overlap(&from.rows, &to.rows) && overlap(&from.cols, &to.cols) {
            assert!(rt.submit(update::task(value, &from.handle, &to.handle)).is_err());
            continue;
        }
        let (x, y, kind) = (&from.handle, &to.handle, rng.u8(..40));
        type Direct = fn(u32, MatrixRef<u32>, MatrixMut<u32>);
        let (task, direct): (_, Direct) = match kind {
            0..2 => {
                model.compare(to, seed);
                continue;
            }
            2..5 => {
                y.clear_poison();
                y.discard();
                model.set_poison(to, false);
                model.zero(to);
                continue;
            }
            5 if !model.is_poisoned(to) => {
                y.write().unwrap()[(0, 0)] = value;
                model.0[to.root].0[(to.rows.start, to.cols.start)] = value;
                continue;
            }
            6 if may_fail => (fail::task(x, y), update),
            7..9 => (corner::task(value, x, y), corner),
            // Which of two commuting tasks sees the other's failure depends on their order.
            9..15 if !may_fail => (commute::task(value, x, y), commute),
            15..17 => (reduce::task(value, x, y), reduce),
            17..19 => (stream::task(value, x, y), stream),
            19..24 => (overwrite::task(value, x, y), overwrite),
            24..30 if places.is_empty() || places.contains(&(Target::Cpu, 0)) => {
                place = place.and(Some((Target::Cpu, 0)));
                (Task::closure((x, Mut(y)), move |(x, y)| update(value, x, y)), update)
            }
            _ => (update::task(value, x, y), update),
        };
        let task = if let Some((target, index)) = place { task.on_device(target, index) } else { task };
        rt.submit(task.priority(rng.i32(-1..3) / 2)).unwrap();
        // Runs of tasks in one place follow each other without waiting.
        if rng.u8(..3) == 0 {
            place = rng.choice(places).copied();
        }
        let is_written_afresh = matches!(kind, 7..9);
        if kind == 6 && may_fail || model.is_poisoned(from) || model.is_poisoned(to) && !is_written_afresh {
            model.set_poison(to, true);
            continue;
        } else if is_written_afresh {
            model.zero(to);
        }
        let input = Matrix::from_fn(from.rows.len(), from.cols.len(), |i, j| model.values(from)[(i, j)]);
        direct(value, input.view(), model.0[to.root].0.view_mut().sub(to.rows.clone(), to.cols.clone()));
    }
    assert!(rt.wait_all().is_ok() || may_fail);
    all.iter().for_each(|part| model.compare(part, seed));
}
