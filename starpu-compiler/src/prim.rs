//! The primitive types.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Prim {
    Bool,
    U8,
    U16,
    U32,
    U64,
    Usize,
    I8,
    I16,
    I32,
    I64,
    Isize,
    F32,
    F64,
}

use Prim::*;

impl Prim {
    pub const ALL: [Self; 13] = [Bool, U8, U16, U32, U64, Usize, I8, I16, I32, I64, Isize, F32, F64];

    pub fn name(self) -> &'static str {
        ["bool", "u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "f32", "f64"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|prim| prim.name() == name)
    }

    pub fn bytes(self) -> u64 {
        match self {
            Bool | U8 | I8 => 1,
            U16 | I16 => 2,
            U32 | I32 | F32 => 4,
            U64 | Usize | I64 | Isize | F64 => 8,
        }
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64 | Isize)
    }

    pub fn is_int(self) -> bool {
        !matches!(self, Bool | F32 | F64)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        match self {
            Bool | U8 | I8 => U8,
            U16 | I16 => U16,
            U32 | I32 | F32 => U32,
            U64 | I64 | F64 => U64,
            Usize | Isize => Usize,
        }
    }

    /// The signed integer of the same size.
    pub fn signed(self) -> Self {
        [I8, I16, I32, I64][self.bytes().ilog2() as usize]
    }

    /// The least and the greatest value of an integer or of `bool`.
    pub fn range(self) -> (i128, i128) {
        match self {
            Bool => (0, 1),
            _ if self.is_signed() => (-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// The value of this integer type that `value` wraps to.
    pub fn wrap(self, value: i128) -> i128 {
        let spare = 128 - self.bits();
        if self.is_signed() { value << spare >> spare } else { ((value as u128) << spare >> spare) as i128 }
    }
}
