//! Writes one dataset from all ranks with Debian's parallel HDF5, which is built for Open MPI.
//!
//! ```sh
//! apt-get install libhdf5-openmpi-dev
//! cargo run -p rampion --features shared-openmpi --example hdf5 -- squares.h5
//! ```

use rampion::raw::{MPI_Comm, MPI_INFO_NULL, MPI_Info};
use rampion::{Comm, Outcome};
use std::ffi::{CString, c_char};
use std::ptr::null;

type Id = i64;
const DEFAULT: Id = 0;
const TRUNCATE: u32 = 2;
const COLLECTIVE: i32 = 1;
const PER_RANK: usize = 1000;

#[link(name = "hdf5_openmpi")]
unsafe extern "C" {
    static H5P_CLS_FILE_ACCESS_ID_g: Id;
    static H5P_CLS_DATASET_XFER_ID_g: Id;
    static H5T_NATIVE_UINT64_g: Id;
    fn H5open() -> i32;
    fn H5close() -> i32;
    fn H5Pcreate(class: Id) -> Id;
    fn H5Pset_fapl_mpio(list: Id, comm: MPI_Comm, info: MPI_Info) -> i32;
    fn H5Pset_dxpl_mpio(list: Id, mode: i32) -> i32;
    fn H5Fcreate(name: *const c_char, flags: u32, creation: Id, access: Id) -> Id;
    fn H5Fflush(file: Id, scope: i32) -> i32;
    fn H5Screate_simple(axes: i32, shape: &u64, most: *const u64) -> Id;
    fn H5Sselect_hyperslab(space: Id, op: i32, start: &u64, step: *const u64, count: &u64, block: *const u64) -> i32;
    fn H5Dcreate2(file: Id, name: *const c_char, item: Id, space: Id, links: Id, creation: Id, access: Id) -> Id;
    fn H5Dwrite(dataset: Id, item: Id, in_memory: Id, in_file: Id, transfer: Id, data: *const u64) -> i32;
    fn H5Dread(dataset: Id, item: Id, in_memory: Id, in_file: Id, transfer: Id, room: *mut u64) -> i32;
}

fn check(result: impl Into<Id>) -> Outcome<Id> {
    Some(result.into()).filter(|&id| id >= 0).ok_or_else(|| "HDF5 failed, and has printed why".into())
}

/// Each rank writes its `PER_RANK` squares, and reads back all ranks'.
fn write_squares(comm: &Comm, path: &str) -> Outcome<Vec<u64>> {
    let (first, count, path) = ((comm.rank() * PER_RANK) as u64, PER_RANK as u64, CString::new(path)?);
    let mine: Vec<_> = (first..first + count).map(|number| number * number).collect();
    let mut all = vec![0; comm.size() * PER_RANK];
    // SAFETY: these are HDF5's own declarations, and each buffer is as long as its dataspace.
    unsafe {
        check(H5open())?;
        let (access, transfer) = (H5Pcreate(H5P_CLS_FILE_ACCESS_ID_g), H5Pcreate(H5P_CLS_DATASET_XFER_ID_g));
        check(H5Pset_fapl_mpio(access, comm.as_raw(), MPI_INFO_NULL))?;
        check(H5Pset_dxpl_mpio(transfer, COLLECTIVE))?;
        let (file, item) = (check(H5Fcreate(path.as_ptr(), TRUNCATE, DEFAULT, access))?, H5T_NATIVE_UINT64_g);
        let [whole, part] = [all.len() as u64, count].map(|len| H5Screate_simple(1, &len, null()));
        let dataset = check(H5Dcreate2(file, c"squares".as_ptr(), item, whole, DEFAULT, DEFAULT, DEFAULT))?;
        check(H5Sselect_hyperslab(whole, 0, &first, null(), &count, null()))?;
        check(H5Dwrite(dataset, item, part, whole, transfer, mine.as_ptr()))?;
        check(H5Fflush(file, 0))?;
        comm.barrier()?;
        check(H5Dread(dataset, item, DEFAULT, DEFAULT, transfer, all.as_mut_ptr()))?;
        check(H5close())?;
    }
    Ok(all)
}

fn main() {
    rampion::launch(4, |world| {
        let path = std::env::args().nth(1).ok_or("usage: hdf5 FILE")?;
        let squares = write_squares(world, &path)?;
        if world.rank() == 0 {
            println!("{path} has {} squares", squares.len());
        }
        Ok(())
    });
}

#[test]
fn every_rank_reads_what_all_wrote() {
    rampion::test(3, |world| {
        let path = std::env::temp_dir().join(format!("squares-{}.h5", world.allgather_value(std::process::id())?[0]));
        let squares = write_squares(&world.split(0, -(world.rank() as i32))?, &path.to_string_lossy())?;
        assert!(squares.into_iter().eq((0..3 * PER_RANK as u64).map(|number| number * number)));
        world.barrier()?;
        if world.rank() == 0 {
            std::fs::remove_file(path)?;
        }
        Ok(())
    });
}
