//! Loads and stores of elements that are a few apart, such as one field of small structs, by masks and shuffles.
//!
//! They have the contract of the `memory` module.

#![expect(clippy::missing_safety_doc, reason = "the module's contract is that of every function")]

use super::{Element, Isa, Lanes, Mask, Vector};

impl<L: Lanes, T: Element> Vector<L, T> {
    /// Elements that are `STEP` apart.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn load_field<const STEP: usize>(at: *mut T, live: Mask<L>) -> Self {
        if const { size_of::<T>() < 4 || matches!(L::ISA, Isa::Baseline) } {
            // SAFETY: the module's contract.
            return unsafe { Self::load_strided(at, STEP, live) };
        }
        let (mut lanes, fields) = (Self::splat(T::default()), Fields::<L, T, STEP>::new(at, live));
        for k in 0..Fields::<L, T, STEP>::REGISTERS {
            let mut packed = L::Unit::splat(0);
            for part in 0..STEP {
                let (at, live) = fields.part(k, part);
                // SAFETY: those are the words of live lanes.
                packed = fields.pack(part, unsafe { Vector::load(at, live) }, packed);
            }
            // SAFETY: the vector has so many registers.
            unsafe { (&raw mut lanes).cast::<Words<L>>().add(k).write(packed) };
        }
        lanes
    }

    /// The reverse of [`load_field`](Self::load_field).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn store_field<const STEP: usize>(self, at: *mut T, live: Mask<L>) {
        if const { size_of::<T>() < 4 || !matches!(L::ISA, Isa::Avx512) } {
            // SAFETY: the module's contract.
            return unsafe { self.store_strided(at, STEP, live) };
        }
        let fields = Fields::<L, T, STEP>::new(at, live);
        for k in 0..Fields::<L, T, STEP>::REGISTERS {
            for part in 0..STEP {
                let (at, live) = fields.part(k, part);
                // SAFETY: the vector has so many registers, and those are the words of live lanes.
                unsafe { fields.spread(part, (&raw const self).cast::<Words<L>>().add(k).read()).store(at, live) };
            }
        }
    }
}

/// One register, as 32-bit words.
type Words<L> = Vector<<L as Lanes>::Unit, i32>;

/// Where elements that are `STEP` apart lie. One register of them comes from `STEP` *parts* of memory of its size.
struct Fields<L: Lanes, T, const STEP: usize> {
    at: *mut T,
    live: Vector<L, i32>,
    wide: Vector<L, i64>,
}

impl<L: Lanes, T: Element, const STEP: usize> Fields<L, T, STEP> {
    const REGISTERS: usize = L::WIDTH * size_of::<T>() / L::REGISTER;
    /// The words in an element, and in a register.
    const SIZE: usize = size_of::<T>().div_ceil(4);
    const WORDS: usize = L::Unit::WIDTH;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn new(at: *mut T, live: Mask<L>) -> Self {
        Self { at, live: live.0, wide: live.0.cast() }
    }

    /// The address of a part of register `k`, and its words that belong to live lanes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn part(&self, k: usize, part: usize) -> (*mut i32, Mask<L::Unit>) {
        let live =
            if Self::SIZE == 1 { (&raw const self.live).cast::<Words<L>>() } else { (&raw const self.wide).cast() };
        // SAFETY: the mask has as many registers as the elements.
        let live = Mask(self.spread(part, unsafe { live.add(k).read() }));
        let is_field = Mask::from_fn(|word| (part * Self::WORDS + word) % (STEP * Self::SIZE) < Self::SIZE);
        (self.at.cast::<i32>().wrapping_add((k * STEP + part) * Self::WORDS), live & is_field)
    }

    /// Moves a register's words to their places in a part.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn spread(&self, part: usize, packed: Words<L>) -> Words<L> {
        let from = |word| (part * Self::WORDS + word) / (STEP * Self::SIZE) * Self::SIZE + word % Self::SIZE;
        packed.permute(Vector::from_fn(|word| from(word) as i32))
    }

    /// Takes a part's words into a register.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn pack(&self, part: usize, words: Words<L>, packed: Words<L>) -> Words<L> {
        let from = |word| word / Self::SIZE * STEP * Self::SIZE + word % Self::SIZE;
        let moved = words.permute(Vector::from_fn(|word| (from(word) % Self::WORDS) as i32));
        Mask::from_fn(|word| from(word) / Self::WORDS == part).select(moved, packed)
    }
}

impl<L: Lanes> Vector<L, i32> {
    /// Gives each lane of a single register the lane that `from` names.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn permute(self, from: Self) -> Self {
        let a = self;
        table!((), i32, (a, from) { () => _mm512_permutexvar_epi32(from, a), _mm256_permutevar8x32_epi32(a, from); });
        from.map(|lane| a.get(lane as usize))
    }
}
