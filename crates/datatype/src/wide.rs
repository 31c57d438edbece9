//! `long double` and IEEE binary128, computed by `wide.c`.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::ops::{Add, Mul, Sub};

macro_rules! wide {
    ($name:ident, $c:literal) => {
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub(crate) struct $name(pub [u8; 16]);

        wide!($name, $c, Add, add);
        wide!($name, $c, Sub, sub);
        wide!($name, $c, Mul, mul);

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                unsafe extern "C" {
                    #[link_name = concat!("rampion_", $c, "_compare")]
                    safe fn compare(a: $name, b: $name) -> c_int;
                }
                let sign = compare(*self, *other);
                (sign != UNORDERED).then(|| sign.cmp(&0))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.partial_cmp(other) == Some(Ordering::Equal)
            }
        }
    };
    ($name:ident, $c:literal, $trait:ident, $method:ident) => {
        impl $trait for $name {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                unsafe extern "C" {
                    #[link_name = concat!("rampion_", $c, "_", stringify!($method))]
                    safe fn compute(a: $name, b: $name) -> $name;
                }
                compute(self, other)
            }
        }
    };
}

const UNORDERED: c_int = 2;

wide!(LongDouble, "long_double");
wide!(Quad, "quad");

unsafe extern "C" {
    pub(crate) fn rampion_long_double_sum(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);
    pub(crate) safe fn rampion_long_double_to_quad(value: LongDouble) -> Quad;
    pub(crate) safe fn rampion_quad_to_long_double(value: Quad) -> LongDouble;
}
