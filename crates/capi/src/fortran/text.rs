//! Fortran's strings, which have a fixed length and are padded with blanks.

use super::{Call, Sentinel};
use std::ffi::c_void;

/// A `CHARACTER` argument, or the first element of an array of them.
#[derive(Clone, Copy)]
pub(super) struct Text {
    start: *mut u8,
    length: usize,
}

impl Call {
    pub(super) fn text(&self, at: usize, length: usize) -> Text {
        // Some compilers pass the length as an `int`, and leave the upper half undefined.
        Text { start: self.address(at).cast(), length: self.address(length).addr() as u32 as usize }
    }
}

impl Text {
    fn element(self, index: usize) -> Self {
        Self { start: self.start.wrapping_add(index * self.length), ..self }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the compiler passed this length with this address.
        if self.length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.length) } }
    }

    /// As a C string.
    pub fn trimmed_end(self) -> Vec<u8> {
        let length = self.bytes().iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
        [&self.bytes()[..length], b"\0"].concat()
    }

    /// As a C string.
    pub fn trimmed(self) -> Vec<u8> {
        self.trimmed_end().into_iter().skip_while(|byte| *byte == b' ').collect()
    }

    pub fn fill(self, written: &Written) {
        if written.0[0] != Written::UNTOUCHED {
            let padded = written.0.iter().copied().take_while(|byte| *byte != 0).chain(std::iter::repeat(b' '));
            // SAFETY: the compiler passed this length with this address, and the argument is an output.
            (0..self.length).zip(padded).for_each(|(index, byte)| unsafe { self.start.add(index).write(byte) });
        }
    }

    pub fn array(self, count: i64) -> Strings {
        Strings::of((0..count).map(|index| self.element(index as usize).trimmed()).collect())
    }

    /// The elements before the first blank one.
    pub fn list(self, call: &Call) -> Strings {
        if call.is(self.start.cast(), Sentinel::ArgvNull) { Strings::default() } else { self.row(0, 1) }
    }

    /// A list in each of `count` rows.
    pub fn lists(self, call: &Call, count: i64) -> Strings {
        let (count, is_null) = (count.max(0) as usize, call.is(self.start.cast(), Sentinel::ArgvsNull));
        let rows: Vec<_> = (0..if is_null { 0 } else { count }).map(|row| self.row(row, count)).collect();
        Strings { pointers: rows.iter().map(Strings::address).collect(), _strings: Vec::new(), _rows: rows }
    }

    fn row(self, first: usize, step: usize) -> Strings {
        let strings = (first..).step_by(step).map(|index| self.element(index).trimmed());
        Strings::of(strings.take_while(|string| string != b"\0").collect())
    }
}

/// A `char **` or a `char ***`, with all that it points to. The default is null.
#[derive(Default)]
pub(super) struct Strings {
    pointers: Vec<*mut c_void>,
    _strings: Vec<Vec<u8>>,
    _rows: Vec<Strings>,
}

impl Strings {
    fn of(mut strings: Vec<Vec<u8>>) -> Self {
        let pointers = strings.iter_mut().map(|string| string.as_mut_ptr().cast()).chain([std::ptr::null_mut()]);
        Self { pointers: pointers.collect(), _strings: strings, _rows: Vec::new() }
    }

    pub fn address(&self) -> *mut c_void {
        if self.pointers.is_empty() { std::ptr::null_mut() } else { self.pointers.as_ptr().cast_mut().cast() }
    }
}

/// Where the C shim writes a string.
pub(super) struct Written(Vec<u8>);

impl Written {
    /// No UTF-8 starts with it.
    const UNTOUCHED: u8 = 0xff;

    pub fn new(room: i64) -> Self {
        let mut bytes = vec![0; room.max(0) as usize + 1];
        bytes[0] = Self::UNTOUCHED;
        Self(bytes)
    }

    pub fn place(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}

/// A length that goes both in and out. In C it counts the NUL, and zero only asks for the length.
pub(super) struct Room {
    bytes: i32,
}

impl Room {
    pub fn new(characters: i64) -> Self {
        Self { bytes: (characters as i32).saturating_add((characters > 0).into()) }
    }

    pub fn bytes(&self) -> i64 {
        self.bytes.into()
    }

    pub fn characters(&self) -> i64 {
        self.bytes() - i64::from(self.bytes > 0)
    }

    pub fn place(&mut self) -> *mut c_void {
        (&raw mut self.bytes).cast()
    }
}
