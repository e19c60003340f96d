//! Compiles a closure once for each instruction set, and picks one at run time.

use std::sync::LazyLock;

/// The vector instructions that CPU code uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// What the build's target guarantees.
    Baseline,
    /// AVX2 and FMA.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Isa {
    pub(crate) const NAMES: [(&str, Self); 3] =
        [("baseline", Self::Baseline), ("avx2", Self::Avx2), ("avx512", Self::Avx512)];

    /// The best that this processor has, or less if `STARPU_CPU_ISA` says so.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<Isa> = LazyLock::new(|| {
            // A bad value is reported when a runtime starts.
            Isa::detect().min(crate::config::isa_limit().ok().flatten().unwrap_or(Isa::Avx512))
        });
        *CURRENT
    }

    fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
                let wide =
                    has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("avx512cd");
                return if wide { Self::Avx512 } else { Self::Avx2 };
            }
        }
        Self::Baseline
    }

    /// `body`, compiled for the current instruction set. It must be `#[inline(always)]` to gain anything.
    #[inline(always)]
    pub fn best<A, R>(body: impl Fn(A) -> R) -> impl Fn(A) -> R {
        move |argument| {
            #[cfg(target_arch = "x86_64")]
            if let isa @ (Self::Avx2 | Self::Avx512) = Self::current() {
                let run = {
                    #[inline(always)]
                    || body(argument)
                };
                // SAFETY: `detect` found each of the features.
                return unsafe { if isa == Self::Avx512 { Self::with_avx512(run) } else { Self::with_avx2(run) } };
            }
            body(argument)
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512cd")]
    pub(super) fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub(super) fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
}
