//! Reading and writing files.

use crate::prelude::*;
use rampion_mpi::file::Company::{Alone, Together};
use rampion_mpi::file::Direction::{Read, Write};
use rampion_mpi::file::Pointer::{self, Individual, Shared};
use rampion_mpi::file::{self, File, Operation};

fn elements(data: Data) -> Result<file::Elements> {
    // SAFETY: the standard makes the caller keep this memory valid until the access is complete.
    unsafe { file::Elements::new(data.address, data.count, data.datatype) }
}

pub fn file_read(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Individual, Alone), elements(buf)?)
}

pub fn file_iread(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Read, Individual, Alone), elements(buf)?)
}

pub fn file_read_at(fh: &File, offset: usize, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Pointer::At(offset), Alone), elements(buf)?)
}

pub fn file_iread_at(fh: &Rc<File>, offset: usize, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Read, Pointer::At(offset), Alone), elements(buf)?)
}

pub fn file_read_shared(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Shared, Alone), elements(buf)?)
}

pub fn file_iread_shared(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Read, Shared, Alone), elements(buf)?)
}

pub fn file_read_all(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Individual, Together), elements(buf)?)
}

pub fn file_iread_all(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Read, Individual, Together), elements(buf)?)
}

pub fn file_read_all_begin(fh: &File, buf: Data) -> Result {
    fh.begin(Operation(Read, Individual, Together), elements(buf)?)
}

pub fn file_read_all_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Read, Individual, Together))
}

pub fn file_read_at_all(fh: &File, offset: usize, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_iread_at_all(fh: &Rc<File>, offset: usize, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Read, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_read_at_all_begin(fh: &File, offset: usize, buf: Data) -> Result {
    fh.begin(Operation(Read, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_read_at_all_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Read, Pointer::At(0), Together))
}

pub fn file_read_ordered(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Read, Shared, Together), elements(buf)?)
}

pub fn file_read_ordered_begin(fh: &File, buf: Data) -> Result {
    fh.begin(Operation(Read, Shared, Together), elements(buf)?)
}

pub fn file_read_ordered_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Read, Shared, Together))
}

pub fn file_write(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Individual, Alone), elements(buf)?)
}

pub fn file_iwrite(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Write, Individual, Alone), elements(buf)?)
}

pub fn file_write_at(fh: &File, offset: usize, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Pointer::At(offset), Alone), elements(buf)?)
}

pub fn file_iwrite_at(fh: &Rc<File>, offset: usize, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Write, Pointer::At(offset), Alone), elements(buf)?)
}

pub fn file_write_shared(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Shared, Alone), elements(buf)?)
}

pub fn file_iwrite_shared(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Write, Shared, Alone), elements(buf)?)
}

pub fn file_write_all(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Individual, Together), elements(buf)?)
}

pub fn file_iwrite_all(fh: &Rc<File>, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Write, Individual, Together), elements(buf)?)
}

pub fn file_write_all_begin(fh: &File, buf: Data) -> Result {
    fh.begin(Operation(Write, Individual, Together), elements(buf)?)
}

pub fn file_write_all_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Write, Individual, Together))
}

pub fn file_write_at_all(fh: &File, offset: usize, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_iwrite_at_all(fh: &Rc<File>, offset: usize, buf: Data) -> Result<Request> {
    fh.access_later(Operation(Write, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_write_at_all_begin(fh: &File, offset: usize, buf: Data) -> Result {
    fh.begin(Operation(Write, Pointer::At(offset), Together), elements(buf)?)
}

pub fn file_write_at_all_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Write, Pointer::At(0), Together))
}

pub fn file_write_ordered(fh: &File, buf: Data) -> Result<Status> {
    fh.access(Operation(Write, Shared, Together), elements(buf)?)
}

pub fn file_write_ordered_begin(fh: &File, buf: Data) -> Result {
    fh.begin(Operation(Write, Shared, Together), elements(buf)?)
}

pub fn file_write_ordered_end(fh: &File) -> Result<Status> {
    fh.end(Operation(Write, Shared, Together))
}
