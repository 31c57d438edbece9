//! Array sections in `mpi_f08`. To MPI, a section is its elements laid end to end.

use super::staging::{self, Staged};
use super::{Call, DESCRIPTORS, LARGE};
use crate::entry::{Subject, enter};
use crate::raw::Slot;
use crate::shims::shared as shims;
use rampion_base::error;
use std::ffi::c_void;

/// The array descriptor of gfortran 8 and later. A [`Dimension`] for each rank follows it.
#[repr(C)]
struct Descriptor {
    base: *mut u8,
    _offset: isize,
    element: usize,
    _version: i32,
    rank: u8,
    /// The bytes that a stride of one stands for.
    span: isize,
}

#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// Elements that are not contiguous.
pub(super) struct Section {
    pub base: *mut u8,
    /// The bytes of each contiguous piece.
    pub piece: usize,
    /// The count and the stride in bytes of the pieces, fastest first.
    loops: Vec<(usize, isize)>,
}

impl Section {
    /// The address of the first element, and the section unless it is contiguous.
    ///
    /// # Safety
    /// `descriptor` is one.
    unsafe fn read(descriptor: *const Descriptor) -> (*mut u8, Option<Self>) {
        // SAFETY: the caller vouches for the descriptor, and so for the dimensions that follow it.
        let (Descriptor { base, element, span, .. }, dimensions) = unsafe {
            (
                descriptor.read(),
                std::slice::from_raw_parts(descriptor.add(1).cast::<Dimension>(), (*descriptor).rank.into()),
            )
        };
        // An assumed-size array's last extent is negative.
        if element == 0 || dimensions.iter().any(|it| it.upper < it.lower) {
            return (base, None);
        }
        let (mut section, span) = (Self { base, piece: element, loops: Vec::new() }, span.max(element as isize));
        for dimension in dimensions.iter().filter(|it| it.upper > it.lower) {
            let (count, stride) = ((dimension.upper - dimension.lower + 1) as usize, dimension.stride * span);
            if section.loops.is_empty() && stride == section.piece as isize {
                section.piece *= count;
            } else {
                section.loops.push((count, stride));
            }
        }
        (base, (!section.loops.is_empty()).then_some(section))
    }

    pub fn pieces(&self) -> usize {
        self.loops.iter().map(|(count, _)| count).product()
    }

    /// Where each piece starts, from the base.
    pub fn offsets(&self) -> impl Iterator<Item = isize> {
        let (count, stride) = self.loops[0];
        let rows = (0..self.pieces() / count).map(|row| {
            let step = |(row, offset), &(count, stride): &(usize, isize)| {
                (row / count, offset + (row % count) as isize * stride)
            };
            self.loops[1..].iter().fold((row, 0), step).1
        });
        rows.flat_map(move |row| (0..count as isize).map(move |index| row + index * stride))
    }

    /// A committed datatype that picks `count` of `datatype` from the section, if none of those straddles two pieces.
    fn datatype(&self, call: &Call, count: i64, datatype: i64) -> Option<i32> {
        let (abi, [mut lower, mut extent, mut true_lower, mut true_extent], mut made) = (call.abi, [0_i64; 4], 0_i32);
        let out = |place: &mut i64| (&raw mut *place).cast();
        // SAFETY: each output has 64 bits.
        unsafe {
            shims::Type_get_extent(abi, true, datatype, out(&mut lower), out(&mut extent));
            shims::Type_get_true_extent(abi, true, datatype, out(&mut true_lower), out(&mut true_extent));
        }
        if count < 0
            || extent <= 0
            || true_lower < 0
            || true_lower + true_extent > extent
            || self.piece as i64 % extent != 0
        {
            return None;
        }
        let each = self.piece as i64 / extent;
        let mut lengths: Vec<_> =
            (0..count).step_by(each as usize).take(self.pieces()).map(|done| each.min(count - done)).collect();
        let mut offsets: Vec<_> = self.offsets().take(lengths.len()).collect();
        let (blocks, place) = (lengths.len() as i64, (&raw mut made).cast());
        // SAFETY: both arrays have `blocks` elements of 64 bits, and Fortran's handles have 32.
        let is_made = blocks * each >= count
            && unsafe {
                shims::Type_create_hindexed(
                    abi,
                    true,
                    blocks,
                    lengths.as_mut_ptr().cast(),
                    offsets.as_mut_ptr().cast(),
                    datatype,
                    place,
                ) == 0
                    && shims::Type_commit(abi, false, place) == 0
            };
        is_made.then_some(made)
    }
}

/// How a call can take a section that is not contiguous.
#[derive(Clone, Copy)]
pub(super) enum Usage {
    /// It needs the first element alone.
    First,
    /// It cannot.
    Whole,
    /// Through a contiguous copy.
    Copied,
    /// Through a datatype, in place of the arguments at these positions.
    Described { count: usize, datatype: usize },
}

/// A buffer among a subroutine's parameters.
pub(super) struct Choice {
    pub at: usize,
    pub is_written: bool,
    pub usage: Usage,
}

pub(super) struct Shape {
    pub name: &'static str,
    pub arguments: usize,
    pub request: Option<usize>,
    pub is_persistent: bool,
}

const MOST_ARGUMENTS: usize = 16;

/// Calls `shim` with an address in place of each descriptor.
///
/// # Safety
/// `shape` and `choices` describe the subroutine that `shim` serves.
#[inline(never)]
pub(super) unsafe fn with_sections(
    call: &Call,
    shim: unsafe fn(&Call) -> i32,
    shape: Shape,
    choices: &[Choice],
) -> i32 {
    let mut arguments = [std::ptr::null_mut::<c_void>(); MOST_ARGUMENTS];
    (0..shape.arguments).for_each(|at| arguments[at] = call.address(at));
    let mut one = 0_i64;
    let one = Slot { place: (&raw mut one).cast(), wide: call.form & LARGE != 0 };
    one.write(1);
    let (mut copies, mut datatypes, mut refusal) = (Vec::new(), [None; 3], None);
    for (choice, made) in choices.iter().zip(&mut datatypes) {
        // SAFETY: in this form, the compiler passes a descriptor for each buffer.
        let (base, section) = unsafe { Section::read(call.address(choice.at).cast()) };
        arguments[choice.at] = base.cast();
        let Some(section) = section else { continue };
        match choice.usage {
            Usage::First => continue,
            Usage::Whole => refusal = Some("this call needs contiguous memory"),
            Usage::Described { count, datatype } => {
                if let Some(handle) =
                    section.datatype(call, call.integer(count, one.wide), call.integer(datatype, false))
                {
                    (arguments[count], arguments[datatype]) = (one.place, (&raw mut *made.insert(handle)).cast());
                    continue;
                } else if shape.request.is_none() {
                    refusal = Some("the count and the datatype do not fit its contiguous pieces");
                }
            }
            Usage::Copied => {}
        }
        let mut copy = Staged::new(section, choice.is_written);
        arguments[choice.at] = copy.address();
        copies.push(copy);
    }
    let code = match refusal {
        Some(why) => enter(call.abi, shape.name, Subject::None, &mut |_| {
            Err(error!(Buffer, "a buffer is an array section with gaps, but {why}"))
        }),
        // SAFETY: the arguments are now those of the form without descriptors.
        None => unsafe { shim(&Call { form: call.form & !DESCRIPTORS, arguments: arguments.as_ptr(), ..*call }) },
    };
    for handle in datatypes.iter_mut().flatten() {
        // SAFETY: Fortran's handles have 32 bits.
        unsafe { shims::Type_free(call.abi, false, (&raw mut *handle).cast()) };
    }
    match shape.request {
        _ if copies.is_empty() => {}
        Some(at) if code == 0 => staging::keep(call.integer(at, false), copies, !shape.is_persistent),
        _ => copies.iter().for_each(Staged::write_back),
    }
    code
}
