//! Reduction operations.

use crate::Type;
use rampion_base::{Result, ensure};
use rampion_datatype::{Operator, Reducer};
use std::rc::Rc;

/// Takes `(input, inout, count, datatype)`.
type Function = Rc<dyn Fn(*const u8, *mut u8, usize, &Rc<Type>)>;

pub enum Op {
    Predefined(Operator),
    User { function: Function, commutative: bool },
}

impl Op {
    /// `function` computes `inout = input op inout` on `count` elements, at most `i32::MAX`.
    pub fn user(commutative: bool, function: impl Fn(*const u8, *mut u8, usize, &Rc<Type>) + 'static) -> Self {
        Self::User { function: Rc::new(function), commutative }
    }

    #[inline]
    pub fn operator(&self) -> Option<Operator> {
        match self {
            Self::Predefined(operator) => Some(*operator),
            Self::User { .. } => None,
        }
    }

    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Predefined(operator) => !is_one_sided(*operator),
            Self::User { commutative, .. } => *commutative,
        }
    }

    /// For a collective. The reducer keeps the function and the type alive.
    #[inline(always)]
    pub fn reducer(&self, datatype: &Type) -> Result<Reducer> {
        match self {
            Self::Predefined(operator) => {
                ensure!(!is_one_sided(*operator), Op, "op is {}, which only one-sided calls allow", operator.name());
                Reducer::predefined(*operator, datatype)
            }
            Self::User { function, commutative } => Ok(bind(function.clone(), *commutative, datatype)),
        }
    }
}

#[inline]
fn is_one_sided(operator: Operator) -> bool {
    matches!(operator, Operator::Replace | Operator::NoOp)
}

fn bind(function: Function, commutative: bool, datatype: &Type) -> Reducer {
    let shared = datatype.share();
    Reducer::user(datatype, commutative, Rc::new(move |input, inout, count| function(input, inout, count, &shared)))
}
