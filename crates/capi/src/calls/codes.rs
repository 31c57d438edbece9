//! Error classes, codes and strings.

use crate::codes;
use crate::prelude::*;

pub fn error_class(abi: &Abi, held: &Held, errorcode: i32) -> Result<i32> {
    codes::class_of(abi, held, errorcode)
}

pub fn error_string(abi: &Abi, held: &Held, errorcode: i32, string: TextOut) -> Result<usize> {
    string.set(&codes::text_of(abi, held, errorcode)?)
}

pub fn add_error_class(abi: &Abi, held: &Held) -> Result<i32> {
    codes::add(abi, held, None)
}

pub fn add_error_code(abi: &Abi, held: &Held, errorclass: i32) -> Result<i32> {
    codes::add(abi, held, Some(errorclass))
}

pub fn add_error_string(held: &Held, errorcode: i32, string: String) -> Result {
    codes::set_text(held, errorcode, Some(string))
}

pub fn remove_error_class(held: &Held, errorclass: i32) -> Result {
    codes::remove(held, errorclass, true)
}

pub fn remove_error_code(held: &Held, errorcode: i32) -> Result {
    codes::remove(held, errorcode, false)
}

pub fn remove_error_string(held: &Held, errorcode: i32) -> Result {
    codes::set_text(held, errorcode, None)
}
