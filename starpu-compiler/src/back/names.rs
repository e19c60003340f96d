//! Makes the user's names safe in C, and keeps them where they are.

use std::collections::HashSet;

/// The keywords of C, C++, CUDA and OpenCL, the built-in names that generated code uses, and common macros.
const RESERVED: &str = " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const consteval \
    constexpr constinit continue decltype default delete do double else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register requires \
    restrict return short signed sizeof static struct switch template this throw true try typedef typeid typename typeof union \
    unsigned using virtual void volatile while xor xor_eq kernel global local constant generic read_only write_only read_write \
    uniform pipe channel half quad complex imaginary uchar ushort uint ulong vec_step isize usize barrier min max clz popcount \
    fabs fmin fmax fmod fma sqrt cbrt floor ceil round rint trunc exp expm log pow sin cos tan asin acos atan sinh cosh tanh asinh \
    acosh atanh copysign hypot threadIdx blockIdx blockDim gridDim warpSize linux unix errno assert printf main std stdin stdout stderr ";

fn is_legal(name: &str) -> bool {
    // Covers `float4`, `log2f`, `sinf` and `u8` as well as the words themselves.
    let stem = |name: &str| name.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned();
    let stems = [
        name.to_owned(),
        stem(name),
        stem(name.strip_suffix(['f', 'p']).unwrap_or(name)),
        stem(name.strip_suffix("pf").unwrap_or(name)),
    ];
    let is_reserved =
        stems.iter().any(|stem| RESERVED.contains(&format!(" {stem} "))) || crate::prim::Prim::named(name).is_some();
    let has_prefix =
        ["_", "sp_", "cl_", "get_", "as_", "atom", "convert_", "cuda"].iter().any(|prefix| name.starts_with(prefix));
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.contains(|letter: char| letter.is_ascii_lowercase())
        && !is_reserved
        && !has_prefix
        && !name.ends_with("_t")
        && !name.ends_with("_cast")
        && !name.starts_with("CL")
        && name != "static_assert"
        && name != "thread_local"
}

#[derive(Clone, Default)]
pub struct Namer(HashSet<String>);

impl Namer {
    /// A name like `wanted` that is legal, and that has not been given out.
    pub fn name(&mut self, wanted: &str) -> String {
        let plain: String =
            wanted.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
        let plain = if is_legal(&plain) { plain } else { format!("v_{}_", plain.trim_matches('_')) };
        let numbered = (2..).map(|number| format!("{}_{number}", plain.trim_end_matches('_')));
        let name = [plain.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| !self.0.contains(name))
            .expect("numbers do not run out");
        self.0.insert(name.clone());
        name
    }
}
