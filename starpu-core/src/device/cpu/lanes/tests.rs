//! Each operation against its scalar meaning, on each instruction set that this processor has.

use std::fmt::Debug;

use fastrand::Rng;

use super::element::Int;
use super::math::Float;
use super::*;

macro_rules! on_each_isa {
    ($($test:ident = $check:ident $types:tt)*) => {$(
        #[test]
        fn $test() {
            on_each_isa!(@types $check Baseline $types);
            #[cfg(target_arch = "x86_64")]
            {
                on_each_isa!(@types $check Avx2 $types);
                on_each_isa!(@types $check Avx512 $types);
            }
        }
    )*};
    (@types $check:ident $isa:ident [$($ty:ty)*]) => {
        if Isa::current() >= Isa::$isa {
            $($check::<$isa<2>, $ty>(&mut Rng::with_seed(1));)*
        } else {
            eprintln!("SKIPPED {}: this processor lacks it", stringify!($isa));
        }
    };
}

on_each_isa! {
    arithmetic_and_comparisons_are_exact = numbers [u8 u16 u32 u64 i8 i16 i32 i64 f32 f64]
    integer_operators_are_exact = integers [u8 u16 u32 u64 i8 i16 i32 i64]
    casts_are_rusts = casts [u8 u16 u32 u64 i8 i16 i32 i64 f32 f64]
    roundings_are_exact = roundings [f32 f64]
    each_function_is_close_to_std_over_the_whole_range = functions [f32 f64]
    accesses_touch_the_live_lanes_alone = accesses [u8 i16 u32 u64 f32 f64]
}

/// Small numbers, those round each power of two, halves, the ends of the range and any bits. One vector in three is
/// all small, for the sake of the shortcuts.
fn any<L: Lanes, T: Element>(rng: &mut Rng) -> Vector<L, T> {
    let kinds = if rng.u8(..3) == 0 { 1 } else { 8 };
    let mut value = || match (rng.u8(..kinds), rng.u32(..64)) {
        (0, _) => rng.u8(1..100).to(),
        (1, bit) => (1u64 << bit).wrapping_add_signed(rng.i64(-2..3)).to(),
        (2, bit) => (-1i64 << bit).wrapping_add(rng.i64(-2..3)).to(),
        (3, _) => [f64::from(rng.i8(..)) / 2.0, 0.5f64.next_down(), 0.5f32.next_down().into()][rng.usize(..3)].to(),
        (4, _) => [T::LEAST, T::GREATEST, f64::NAN.to(), f64::INFINITY.to(), (-0.0).to()][rng.usize(..5)],
        (5, _) => f32::from_bits(rng.u32(..)).to(),
        (_, bit) => (rng.i64(..) >> bit).to(),
    };
    let values: Vec<T> = (0..L::WIDTH).map(|_| value()).collect();
    Vector::from_fn(|lane| values[lane])
}

/// Debug output tells all floats apart but NaNs.
#[track_caller]
fn same<L: Lanes, T: Debug>(got: impl Fn(usize) -> T, wanted: impl Fn(usize) -> T) {
    let all = |value: &dyn Fn(usize) -> T| format!("{:?}", (0..L::WIDTH).map(value).collect::<Vec<_>>());
    assert_eq!(all(&got), all(&wanted), "{} on {:?}", std::any::type_name::<T>(), L::ISA);
}

/// Asserts that a vector expression is a scalar one in each lane. The names mean vectors in one and scalars in the other.
macro_rules! lanewise {
    (@one [$($name:ident)*] $got:expr, $wanted:expr) => {
        let got = $got;
        #[allow(unused_variables)]
        same::<L, _>(|lane| got.get(lane), |lane| { $(let $name = $name.get(lane);)* $wanted });
    };
    ($names:tt $($got:expr => $wanted:expr;)*) => { $(lanewise!(@one $names $got, $wanted);)* };
}

fn numbers<L: Lanes, T: Element + Debug>(rng: &mut Rng) {
    for _ in 0..100 {
        let (a, b) = (any::<L, T>(rng), any(rng));
        let is_nan = |x: T| x.partial_cmp(&x).is_none();
        lanewise! { [a b]
            a + b => a.plus(b);
            a - b => a.minus(b);
            a * b => a.times(b);
            a.eq(b) => a == b;
            a.lt(b) => a < b;
            a.le(b) => a <= b;
            a.min(b) => if b < a || is_nan(a) { b } else { a };
            a.max(b) => if b > a || is_nan(a) { b } else { a };
            (a.lt(b) ^ !b.le(a) | a.eq(b)).select(a, b) => if (a < b) == (b <= a) || a == b { a } else { b };
        }
        assert_eq!(a.lt(b).any(), (0..L::WIDTH).any(|lane| a.get(lane) < b.get(lane)));
        assert_eq!(a.le(a).all(), (0..L::WIDTH).all(|lane| !is_nan(a.get(lane))));
    }
}

fn integers<L: Lanes, T: Int + Debug>(rng: &mut Rng) {
    for _ in 0..200 {
        let (a, b) = (any::<L, T>(rng), any::<L, T>(rng));
        let amount = b & L::splat((8 * size_of::<T>() - 1).to());
        let by = a.zip(b, |a, b| if b == 0.to() || a == T::LEAST && b == (-1).to() { 1.to() } else { b });
        lanewise! { [a b amount by]
            a & b => a & b;
            a | b => a | b;
            a ^ !b => a ^ b ^ (-1).to();
            a << amount => a.left(amount);
            a >> amount => a.right(amount);
            a / by => a.over(by);
            a % by => a.minus(a.over(by).times(by));
            b.eq(by).select(a / b, (a % b) & L::splat(0.to())) => if b == by { a.over(b) } else { 0.to() };
        }
        assert_eq!(a.fold(T::plus), (0..L::WIDTH).map(|lane| a.get(lane)).fold(0.to(), T::plus));
    }
}

fn casts<L: Lanes, T: Element>(rng: &mut Rng) {
    for _ in 0..100 {
        let a = any::<L, T>(rng);
        macro_rules! to {
            ($($ty:ty)*) => { lanewise! { [a] $(a.cast::<$ty>() => a.to();)* } };
        }
        to!(u8 u16 u32 u64 usize i8 i16 i32 i64 f32 f64);
    }
}

fn roundings<L: Lanes, T: Float>(rng: &mut Rng) {
    for _ in 0..300 {
        let [a, b, c] = [(); 3].map(|()| any::<L, T>(rng));
        lanewise! { [a b c]
            -a / b => -a / b;
            a.floor() => a.floor();
            a.ceil() => a.ceil();
            a.trunc() => a.trunc();
            a.round() => a.round();
            a.round_ties_even() => a.round_ties_even();
            a.abs().sqrt() => a.abs().sqrt();
            a.copysign(b) => a.copysign(b);
            a.mul_add(b, c) => a.mul_add(b, c);
        }
    }
}

/// Any bits, ordinary sizes, the neighbourhoods of 1 and of the multiples of a quarter turn, and special values.
fn arguments<T: Float>(rng: &mut Rng) -> Vec<T> {
    let from_bits =
        |bits| if size_of::<T>() == 4 { f32::from_bits(bits as u32).to() } else { f64::from_bits(bits).to() };
    let mut all = vec![T::ZERO, T::ONE, T::NAN, T::INFINITY, T::MAX, T::MIN_POSITIVE, T::EXP_RANGE[0], T::EXP_RANGE[1]];
    for k in 0..4000 {
        let turns = [k, rng.u32(..2_000_000)].map(|k| f64::from(k) * std::f64::consts::FRAC_PI_2);
        let sized = [0.01, 3.0, 110.0, 750.0].map(|size| size * rng.f64());
        all.extend(turns.into_iter().chain(sized).chain([1.0 + (rng.f64() - 0.5).powi(5)]).map(T::from_f64));
        all.extend::<[T; 2]>([from_bits(rng.u64(..)), from_bits(rng.u64(..1 << 20))]);
    }
    all.into_iter().flat_map(|x| [x, -x]).collect()
}

fn functions<L: Lanes, T: Float>(rng: &mut Rng) {
    let (all, live) = (arguments::<T>(rng), Mask::<L>::splat(true));
    for part in all.chunks_exact(L::WIDTH) {
        let powers: Vec<_> = (0..L::WIDTH).map(|k| all[rng.usize(..if k % 4 == 0 { 16 } else { all.len() })]).collect();
        let [x, y] = [part, &powers].map(|values| Vector::<L, T>::from_fn(|lane| values[lane]));
        // These take the result all over its range, where an error in the logarithm counts most.
        let reach = T::EXP_RANGE[0].real() * (2.0 * rng.f64() - 1.0);
        let far = x.map(|x| T::from_f64(reach / x.real().ln()));
        let cases = [
            ("exp", x.exp(), x.map(T::exp), 4.0),
            ("ln", x.ln(live), x.map(T::ln), 4.0),
            ("tanh", x.tanh(), x.map(T::tanh), 4.0),
            ("sin", x.sin(live), x.map(T::sin), 4.0),
            ("cos", x.cos(live), x.map(T::cos), 4.0),
            ("powf", x.powf(y, live), x.zip(y, T::powf), 8.0),
            ("a far powf", x.powf(far, live), x.zip(far, T::powf), 8.0),
        ];
        for (name, got, wanted, ulps) in cases {
            for (lane, got, wanted) in (0..L::WIDTH).map(|lane| (lane, got.get(lane), wanted.get(lane))) {
                let ulp = wanted.abs().max(T::MIN_POSITIVE) * T::EPSILON;
                let is_close = got == wanted || ((got - wanted).abs() / ulp).real() <= ulps;
                let is_right = is_close && got.is_sign_negative() == wanted.is_sign_negative();
                let (x, y) = (part[lane], powers[lane]);
                assert!(is_right || got.is_nan() && wanted.is_nan(), "{name}({x:?}, {y:?}) is {got:?}, not {wanted:?}");
            }
        }
    }
}

fn accesses<L: Lanes, T: Element + Debug>(rng: &mut Rng) {
    for round in 0..60 {
        let (flags, step) = (if round % 3 == 0 { !0 } else { rng.u64(..) }, round % 5 + 1);
        let (live, value) = (Mask::<L>::from_fn(|lane| flags >> lane & 1 == 1), any::<L, T>(rng));
        let index = Vector::<L, usize>::from_fn(|lane| if live.get(lane) { lane * step } else { 1 << 50 });
        let before: Vec<T> = (0..L::WIDTH * step).map(|k| (k + 1).to()).collect();
        let mut after = before.clone();
        (0..L::WIDTH).filter(|&lane| live.get(lane)).for_each(|lane| after[lane * step] = value.get(lane));
        let check = |load: &dyn Fn(*mut T) -> Vector<L, T>, store: &dyn Fn(*mut T)| {
            let mut memory = before.clone();
            lanewise! { [index live] load(memory.as_mut_ptr()) => if live { before[index] } else { T::default() }; }
            store(memory.as_mut_ptr());
            assert_eq!(format!("{memory:?}"), format!("{after:?}"));
        };
        // SAFETY: the live lanes are inside `memory`.
        unsafe {
            check(&|at| Vector::load_strided(at, step, live), &|at| value.store_strided(at, step, live));
            check(&|at| Vector::gather(at, index, live), &|at| value.scatter(at, index, live));
            check(&|at| Vector::gather_near(at, index, live), &|at| value.scatter(at, index, live));
            match step {
                1 => check(&|at| Vector::load(at, live), &|at| value.store(at, live)),
                2 => check(&|at| Vector::load_field::<2>(at, live), &|at| value.store_field::<2>(at, live)),
                3 => check(&|at| Vector::load_field::<3>(at, live), &|at| value.store_field::<3>(at, live)),
                4 => check(&|at| Vector::load_field::<4>(at, live), &|at| value.store_field::<4>(at, live)),
                _ => {}
            }
        }
    }
}
