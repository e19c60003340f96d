//! Graphs, dynamic programming and scans.

use starpu::prelude::*;

use crate::common::*;
use crate::table;

#[codelet]
fn nussinov(rna: &[u8], mut best: MatrixMut<i32>) {
    let n = rna.len();
    for span in 2..n {
        for i in parallel(0..n - span) {
            let j = i + span;
            let paired = matches!((rna[i], rna[j]), (b'A', b'U') | (b'U', b'A') | (b'C', b'G') | (b'G', b'C'));
            let mut score = best[(i + 1, j - 1)] + i32::from(paired);
            for k in i..j {
                score = score.max(best[(i, k)] + best[(k + 1, j)]);
            }
            best[(i, j)] = score;
        }
    }
}

#[test]
fn nussinov_folds_a_hairpin() {
    let (best,) = agree!(nussinov(ref b"GGGAAAUCC".to_vec(), mut Matrix::from_vec(9, 9, vec![0; 81]).unwrap()));
    assert_eq!(best.view()[(0, 8)], 3);
}

#[codelet]
fn needleman_wunsch(a: &[u8], b: &[u8], score: &mut [i32]) {
    let (n, m, width) = (a.len(), b.len(), b.len() + 1);
    for i in parallel(0..=n) {
        score[i * width] = -(i as i32);
    }
    for j in parallel(0..=m) {
        score[j] = -(j as i32);
    }
    for diagonal in 2..=n + m {
        for i in parallel(diagonal.saturating_sub(m).max(1)..=n.min(diagonal - 1)) {
            let j = diagonal - i;
            let aligned = score[(i - 1) * width + j - 1] + if a[i - 1] == b[j - 1] { 1 } else { -1 };
            score[i * width + j] = aligned.max(score[(i - 1) * width + j] - 1).max(score[i * width + j - 1] - 1);
        }
    }
}

#[test]
fn needleman_wunsch_pays_for_two_gaps() {
    let (score,) = agree!(needleman_wunsch(ref b"GATTACA".to_vec(), ref b"GTTAA".to_vec(), mut vec![0; 48]));
    assert_eq!(score[47], 3);
}

#[codelet]
fn pathfinder(wall: &[i32], cost: &mut [i32], next: &mut [i32]) {
    let cols = cost.len();
    for row in wall.chunks_exact(cols) {
        for j in parallel(0..cols) {
            let above = &cost[j.saturating_sub(1)..cols.min(j + 2)];
            next[j] = row[j] + above.iter().copied().fold(i32::MAX, i32::min);
        }
        cost.copy_from_slice(next);
    }
}

#[test]
fn pathfinder_follows_the_cheap_diagonal() {
    let wall = table(4, 5, |i, j| if i == j { 1 } else { 10 });
    let (cost, _) = agree!(pathfinder(ref wall, mut vec![0; 5], mut vec![0; 5]));
    assert_eq!(cost, [22, 13, 13, 4, 40]);
}

#[codelet]
fn bfs(starts: &[u32], edges: &[u32], reached: &mut [u8], level: &mut [i32]) {
    let mut depth = 0;
    loop {
        for v in parallel(0..level.len()) {
            if level[v] == depth {
                for &w in &edges[starts[v] as usize..starts[v + 1] as usize] {
                    reached[w as usize] = 1;
                }
            }
        }
        depth += 1;
        let mut grew = false;
        for v in parallel(0..level.len()) {
            if reached[v] != 0 && level[v] < 0 {
                level[v] = depth;
                grew = true;
            }
        }
        if !grew {
            break;
        }
    }
}

#[test]
fn bfs_labels_what_it_can_reach() {
    let (starts, edges) = (vec![0u32, 2, 3, 4, 6, 6, 7], vec![1u32, 2, 3, 3, 0, 4, 0]);
    let (_, level) = agree!(bfs(ref starts, ref edges, mut vec![0u8; 6], mut vec![0, -1, -1, -1, -1, -1]));
    assert_eq!(level, [0, 1, 1, 2, 3, -1]);
}

#[codelet]
fn blocked_scan(x: &mut [u32], totals: &mut [u32]) {
    const BLOCK: usize = 64;
    let n = x.len();
    for g in groups(0..n.div_ceil(BLOCK)) {
        let mut tile = [0u32; BLOCK];
        for t in lanes(0..BLOCK) {
            tile[t] = if g * BLOCK + t < n { x[g * BLOCK + t] } else { 0 };
        }
        let mut offset = 1;
        while offset < BLOCK {
            let mut left = [0u32; BLOCK];
            for t in lanes(0..BLOCK) {
                left[t] = if t >= offset { tile[t - offset] } else { 0 };
            }
            for t in lanes(0..BLOCK) {
                tile[t] += left[t];
            }
            offset *= 2;
        }
        for t in lanes(0..BLOCK) {
            if g * BLOCK + t < n {
                x[g * BLOCK + t] = tile[t];
            }
        }
        totals[g] = tile[BLOCK - 1];
    }
    let mut running = 0;
    for total in totals.iter_mut() {
        (*total, running) = (running, running + *total);
    }
    for i in parallel(0..n) {
        x[i] += totals[i / BLOCK];
    }
}

#[test]
fn blocked_scan_gives_prefix_sums() {
    let x = seeded(200, |rng| rng.u32(..100));
    let (sums, _) = agree!(blocked_scan(mut x, mut vec![0u32; 4]));
    assert_eq!(sums, table(200, 1, |i, _| x[..=i].iter().sum::<u32>()));
}
