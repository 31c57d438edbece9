//! Reductions on packed bytes.

mod kernels;
mod user;

use std::ptr;
use std::rc::Rc;

use rampion_base::{Error, Result, error};

use crate::Datatype;
use crate::signature::Content;
pub use kernels::Kernel;
use kernels::Pairs;
use user::User;
pub use user::UserFunction;

macro_rules! operators {
    ($($variant:ident $name:literal,)*) => {
        /// The predefined operations.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Operator {
            $(#[doc = $name] $variant,)*
        }

        impl Operator {
            /// Every operation, in the order of its discriminant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in C, such as `MPI_SUM`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

operators! {
    Max "MPI_MAX",
    Min "MPI_MIN",
    Sum "MPI_SUM",
    Prod "MPI_PROD",
    Land "MPI_LAND",
    Band "MPI_BAND",
    Lor "MPI_LOR",
    Bor "MPI_BOR",
    Lxor "MPI_LXOR",
    Bxor "MPI_BXOR",
    Minloc "MPI_MINLOC",
    Maxloc "MPI_MAXLOC",
    Replace "MPI_REPLACE",
    NoOp "MPI_NO_OP",
}

/// An operation bound to a datatype.
#[derive(Clone)]
pub struct Reducer {
    unit: usize,
    method: Method,
}

#[derive(Clone)]
enum Method {
    Kernel(Operator, Kernel),
    Pairs(Operator, Pairs),
    User(Rc<User>),
}

impl Reducer {
    /// A derived type is allowed if all its data has one predefined type that is.
    ///
    /// As in a user function, the left operand is the incoming one: `Replace` gives the left, and `NoOp` the right.
    /// Those two take any type, and it is for the caller to refuse them outside one-sided calls.
    #[inline(always)]
    pub fn predefined(operator: Operator, datatype: &Datatype) -> Result<Self> {
        if let Some(named) = datatype.basic()
            && let Some(kernel) = kernels::find(operator, named)
        {
            return Ok(Self { unit: Datatype::predefined(named).size(), method: Method::Kernel(operator, kernel) });
        }
        Self::unusual(operator, datatype)
    }

    /// The loop that [`predefined`](Self::predefined) would bind, in the usual case that it is all that is needed.
    #[inline(always)]
    pub fn kernel(operator: Operator, datatype: &Datatype) -> Option<Kernel> {
        kernels::find(operator, datatype.basic()?)
    }

    fn unusual(operator: Operator, datatype: &Datatype) -> Result<Self> {
        let unit = match datatype.content() {
            Content::Pairs(value, index) => value.size() + index.size(),
            _ => datatype.size().max(1),
        };
        let method = match (operator, datatype.content()) {
            (Operator::Replace, _) | (_, Content::Nothing) => Some(Method::Kernel(operator, kernels::keep_left)),
            (Operator::NoOp, _) => Some(Method::Kernel(operator, kernels::keep_right)),
            (_, Content::Pairs(value, index)) => {
                Pairs::new(operator, value, index).map(|pairs| Method::Pairs(operator, pairs))
            }
            _ => None,
        };
        Ok(Self { unit, method: method.ok_or_else(|| refusal(operator, datatype))? })
    }

    /// `function` gets aligned elements in the datatype's own layout, and never more than `i32::MAX` of them.
    pub fn user(datatype: &Datatype, commutative: bool, function: UserFunction) -> Self {
        let user = User { datatype: datatype.clone(), commutative, function };
        Self { unit: datatype.size().max(1), method: Method::User(Rc::new(user)) }
    }

    /// The packed bytes of one indivisible element. It is never zero.
    #[inline]
    pub fn unit(&self) -> usize {
        self.unit
    }

    #[inline]
    pub fn commutative(&self) -> bool {
        match &self.method {
            Method::User(user) => user.commutative,
            _ => !matches!(self.operator(), Some(Operator::Replace | Operator::NoOp)),
        }
    }

    /// Which predefined operation this is, if it is one.
    #[inline]
    pub fn operator(&self) -> Option<Operator> {
        match self.method {
            Method::Kernel(operator, _) | Method::Pairs(operator, _) => Some(operator),
            Method::User(_) => None,
        }
    }

    /// Computes `out = left op right` on `bytes` packed bytes of any alignment.
    ///
    /// # Safety
    /// `bytes` is a multiple of [`unit`](Self::unit). `left` and `right` are readable and `out` is writable for so
    /// many, and `out` either equals or does not overlap each operand.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        debug_assert!(bytes.is_multiple_of(self.unit));
        // SAFETY: each method has this function's contract.
        unsafe {
            match &self.method {
                Method::Kernel(_, kernel) => kernel(left, right, out, bytes),
                Method::Pairs(_, pairs) => pairs.combine(left, right, out, bytes),
                Method::User(user) => user.combine(left, right, out, bytes),
            }
        }
    }
}

/// Copies unless the bytes are already there. The caller vouches for both ranges.
unsafe fn bring(from: *const u8, to: *mut u8, bytes: usize) {
    if from != to {
        // SAFETY: as the caller vouches.
        unsafe { ptr::copy(from, to, bytes) };
    }
}

#[cold]
fn refusal(operator: Operator, datatype: &Datatype) -> Error {
    let allowed = match operator {
        _ if datatype.content() == Content::Mixed => "data of one predefined type; mixed data needs MPI_Op_create",
        Operator::Max | Operator::Min => "integers or real numbers",
        Operator::Sum | Operator::Prod => "integers, real or complex numbers",
        Operator::Land | Operator::Lor | Operator::Lxor => "integers or logical values",
        Operator::Band | Operator::Bor | Operator::Bxor => "integers or bytes",
        _ => "pairs of a value and an index, such as MPI_DOUBLE_INT",
    };
    error!(Op, "{} is not defined for {datatype}: it takes {allowed}", operator.name())
}
