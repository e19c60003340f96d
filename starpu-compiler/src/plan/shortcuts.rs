//! Quicker forms of a light loop, which a CUDA kernel takes when its launch allows. Such a loop spends as many
//! instructions on its addresses as on its work. On a CPU's OpenCL, these forms would defeat the vectorizer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cost::{Foresight, Measure, weight};
use super::kernels::over_threads;
use super::lanes::{Spread, Survey, spell_out_indices};
use crate::ir::*;
use crate::prim::Prim;

/// The bytes in the widest load.
const WIDEST: u64 = 16;
/// The most operations in a light loop.
const LIGHT: f64 = 120.0;

pub struct Shortcut {
    pub when: Expr,
    pub body: Block,
    /// The neighbouring iterations that a thread takes at once.
    pub width: u64,
}

/// `body` is that of `each`, as the kernel has it. What the host must work out first is added to `host`.
pub fn find(tables: &mut Tables, each: &Parallel, body: &Block, at: Place, host: &mut Block) -> Option<Shortcut> {
    let (mut work, mut is_possible) = (0.0, !each.fallback && each.kind != Parallelism::Groups);
    each_stmt(body, &mut |stmt| {
        work += stmt.kind.exprs().into_iter().map(weight).sum::<f64>();
        is_possible &= !matches!(stmt.kind, Kind::For(_) | Kind::Loop(_));
        stmt.kind.each_buffer(&mut |buffer, _| is_possible &= tables.buffers[buffer].space != Space::Alias);
    });
    (is_possible && work <= LIGHT)
        .then(|| wide(tables, each, body, at).or_else(|| narrow(tables, each, body, at, host)))?
}

/// A copy of a body is folded before it joins the others, in which its temporaries have more uses.
pub fn folded(tables: &Tables, mut body: Block) -> Block {
    super::tidy::fold_temporaries(tables, &mut body, &[]);
    body
}

/// How a loop uses a buffer of which each iteration has one element.
#[derive(Default)]
struct Stream {
    places: Vec<Access>,
    /// Whether every iteration comes to it, so that it is in bounds.
    is_sure: bool,
    is_read: bool,
    is_written: bool,
}

/// Each thread loads and stores several neighbours in one instruction, if all of them are aligned for that.
fn wide(tables: &mut Tables, each: &Parallel, plain: &Block, at: Place) -> Option<Shortcut> {
    let [(counter, count)] = &each.axes[..] else { return None };
    let (mut body, mut streams) = (plain.clone(), BTreeMap::<_, Stream>::new());
    let survey = Survey::of(&body, *counter, *counter);
    spell_out_indices(&survey, &mut body);
    let mut foresight = Foresight::new(tables, Measure::Work);
    foresight.cost(&body, &[]);
    let unguarded = body.iter().take_while(|stmt| !stmt.contains(&|kind| matches!(kind, Kind::Fail(..))));
    let (unguarded, mut is_possible) = (unguarded.map(|stmt| stmt.id).collect::<Vec<_>>(), true);
    let mut scattered = BTreeSet::new();
    each_stmt(&body, &mut |stmt| {
        let is_sure = unguarded.contains(&stmt.id);
        if let Kind::Atomic(access, ..) = &stmt.kind {
            is_possible &= matches!(survey.spread(tables, access), Spread::Anywhere);
            scattered.insert(access.buffer);
        }
        stmt.kind.each_access(&mut |access| {
            let stream = streams.entry(access.buffer).or_default();
            stream.places.push(access.clone());
            stream.is_sure |= is_sure;
        });
        stmt.kind.each_buffer(&mut |buffer, reads| streams.entry(buffer).or_default().is_read |= reads);
        if let Kind::Assign(Target::Memory(access), ..) = &stmt.kind {
            let stream = streams.entry(access.buffer).or_default();
            (stream.is_written, stream.is_read) = (true, stream.is_read || !is_sure);
        }
    });
    // Whatever else goes by the counter would no longer be coalesced.
    streams.retain(|buffer, Stream { places, .. }| {
        !scattered.contains(buffer) && places.iter().flat_map(Access::exprs).any(|index| survey.varies(index))
    });
    for (&buffer, Stream { places, is_sure, .. }) in &mut streams {
        let is_next =
            matches!(survey.spread(tables, &places[0]), Spread::Even { step, when } if step.is(1) && when.is(1));
        let is_plain =
            matches!(tables.buffers[buffer], Buffer { element: Layout::Scalar(_), space: Space::Data { .. }, .. });
        is_possible &= is_next && is_plain && *is_sure && places.iter().all(|place| *place == places[0]);
        places[0].exprs_mut().try_for_each(|index| foresight.exactly(index).map(|known| *index = known))?;
    }
    let largest = streams.values().map(|stream| tables.scalar_at(&stream.places[0]).bytes()).max();
    let width = (WIDEST / largest.filter(|_| is_possible)?).min(8);

    let [turn, k] = ["turn", "k"].map(|name| tables.var(name, Prim::Usize, false));
    let (first, mut aligned) = (tables.read(turn).mul(&Expr::index(width)), Vec::new());
    let (mut before, mut after, mut registers) = (Vec::new(), Vec::new(), HashMap::new());
    for (&buffer, stream) in &streams {
        let (Buffer { name, element, .. }, ty) = (tables.buffers[buffer].clone(), tables.scalar_at(&stream.places[0]));
        let [start, place] = [&Expr::index(0), &first].map(|iteration| {
            let mut place = stream.places[0].clone();
            place.exprs_mut().for_each(|index| *index = survey.in_lane(index, iteration));
            place
        });
        let (own, bytes) = (tables.buffer(&name, element, Space::Local { length: width }), width * ty.bytes());
        let address = Expr::op(Op::Address, Prim::Usize, vec![Expr::load(start, ty)]);
        aligned.push(address.rem(&Expr::index(bytes)).equals(&Expr::index(0)));
        let copy = |to: &Access, from: &Access| {
            Kind::Assign(Target::Memory(to.clone()), Some(Op::Copy(bytes)), Expr::load(from.clone(), ty))
        };
        let held = Access::element(own, Expr::index(0));
        before.extend([Kind::Array(own)].into_iter().chain(stream.is_read.then(|| copy(&held, &place))));
        after.extend(stream.is_written.then(|| copy(&place, &held)));
        registers.insert(buffer, Access::element(own, tables.read(k)));
    }
    map_accesses(&mut body, &|access| registers.get(&access.buffer).cloned());
    let (turns, plain) = (count.div(&Expr::index(width)), folded(tables, plain.clone()));
    let in_turns = |tables: &mut Tables, before: Vec<Kind>, mut body: Block, after: Vec<Kind>| {
        body.insert(0, tables.stmt(at, Kind::Let(*counter, first.add(&tables.read(k)))));
        let unrolled = For { var: k, start: Expr::index(0), end: Expr::index(width), step: None, body };
        let kinds = before.into_iter().chain([Kind::For(Box::new(unrolled))]).chain(after);
        let body = kinds.map(|kind| tables.stmt(at, kind)).collect();
        tables.stmt(at, Kind::For(Box::new(over_threads(turn, &turns, 0, body))))
    };
    let (mut when, body) = (Expr::all(aligned), folded(tables, body));
    let mut most = in_turns(tables, before, body, after);
    // The bits of a float sum must not depend on an address, so its threads take the same iterations either way.
    if each.reductions.iter().any(|total| tables.vars[total.0].ty.is_float()) {
        let singly = in_turns(tables, Vec::new(), plain.clone(), Vec::new());
        most = tables.stmt(at, Kind::If(std::mem::replace(&mut when, Expr::truth(true)), vec![most], vec![singly]));
    }
    let mut rest = over_threads(*counter, count, 0, plain);
    rest.start = rest.start.add(&turns.mul(&Expr::index(width)));
    Some(Shortcut { when, body: vec![most, tables.stmt(at, Kind::For(Box::new(rest)))], width })
}

/// Counts and indexes in 32 bits, if the counts and the buffers are that small. An index is in bounds, so its low bits
/// are all of it, and sums and products take their low bits from those of their operands.
fn narrow(tables: &mut Tables, each: &Parallel, body: &Block, at: Place, host: &mut Block) -> Option<Shortcut> {
    fn low_bits(expr: &Expr, known: &HashMap<VarId, Expr>) -> Expr {
        match &*expr.node {
            Node::Var(var) if let Some(low) = known.get(var) => low.clone(),
            Node::Op(Op::Nth | Op::NthBack | Op::Opaque, _) => low_bits(&expr.in_plain_operations(), known),
            Node::Op(op @ (Op::Add | Op::Sub | Op::Mul), args) if expr.ty.bytes() == 8 => {
                low_bits(&args[0], known).binary(*op, &low_bits(&args[1], known))
            }
            _ => expr.cast(Prim::U32),
        }
    }
    if each.axes.len() < 2 {
        return None;
    }
    let (mut body, mut known, mut views) = (body.clone(), HashMap::new(), BTreeMap::new());
    let counters: Vec<_> = each.axes.iter().map(|_| tables.var("small", Prim::U32, false)).collect();
    known.extend(each.axes.iter().zip(&counters).map(|(axis, &small)| (axis.0, tables.read(small))));
    each_stmt(&body, &mut |stmt| {
        stmt.kind.each_buffer(&mut |buffer, _| {
            if let Space::Data { view, .. } = tables.buffers[buffer].space {
                views.insert(buffer, view);
            }
        });
        if let Kind::Let(var, value) = &stmt.kind
            && value.ty == Prim::Usize
            && !value.any(|node| {
                matches!(node, Node::Load(_)) || matches!(node, Node::Var(var) if tables.vars[*var].mutable)
            })
        {
            known.extend(Some((*var, low_bits(value, &known))).filter(|(_, low)| low.size() < 100));
        }
    });
    map_accesses(&mut body, &|access| {
        let row = low_bits(&access.position(), &known).cast(Prim::Usize);
        views.contains_key(&access.buffer).then(|| Access { row, column: None, ..access.clone() })
    });
    body = folded(tables, body);
    for (axis, ((var, count), small)) in each.axes.iter().zip(counters).enumerate() {
        body.insert(0, tables.stmt(at, Kind::Let(*var, tables.read(small).cast(Prim::Usize))));
        body = vec![tables.stmt(at, Kind::For(Box::new(over_threads(small, &count.cast(Prim::U32), axis, body))))];
    }
    let spans = views.into_values().map(|view| {
        let [rows, cols, ld] =
            ["rows", "cols", "ld"].map(|field| Expr::op(Op::Input(Input::Shape(view, field)), Prim::Usize, Vec::new()));
        rows.add(&cols.mul(&ld))
    });
    let sizes = each.axes.iter().map(|axis| axis.1.clone()).chain(spans);
    let is_small = tables.var("is_small", Prim::Bool, false);
    host.push(tables.stmt(at, Kind::Let(is_small, Expr::all(sizes.map(|size| size.lt(&Expr::index(1 << 31)))))));
    Some(Shortcut { when: tables.read(is_small), body, width: 1 })
}
