//! The entry points of `rtld-audit(7)`. The loader calls them one at a time, under its own lock.

use crate::{FILE_NAME, after, replacement};
use core::ffi::c_uint;

const LA_SER_ORIG: c_uint = 1;
const PATH_MAX: usize = 4096;

/// The auditor's folder, and then the latest answer's file name.
struct Answer {
    folder_length: usize,
    file: Option<&'static str>,
    path: [u8; PATH_MAX],
}

static mut ANSWER: Answer = Answer { folder_length: 0, file: None, path: [0; PATH_MAX] };
const ANSWER_PLACE: *mut Answer = &raw mut ANSWER;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(i32, usize, *const *const u8) = find_own_folder;

/// glibc passes the environment to initializers, and `LD_AUDIT` there has this library's path.
unsafe extern "C" fn find_own_folder(_argc: i32, _argv: usize, environment: *const *const u8) {
    // SAFETY: the environment is an array of C strings that ends in null.
    let variables = (0..).map_while(|index| unsafe { bytes(*environment.add(index)) });
    let lists = variables.filter_map(|variable| after(variable, b"LD_AUDIT="));
    for path in lists.flat_map(|list| list.split(|byte| *byte == b':')) {
        if let Some((folder, name)) = path.split_at_checked(path.len().wrapping_sub(FILE_NAME.len()))
            && after(name, FILE_NAME.as_bytes()).is_some()
        {
            // SAFETY: no other call of the loader's is running.
            let answer = unsafe { &mut *ANSWER_PLACE };
            answer.folder_length = if write(&mut answer.path, folder) { folder.len() } else { 0 };
            return;
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn la_version(_: c_uint) -> c_uint {
    1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const u8, _cookie: usize, stage: c_uint) -> *const u8 {
    // SAFETY: the loader passes a C string, and has finished with the previous answer.
    let (asked, answer) = unsafe { (bytes(name), &mut *ANSWER_PLACE) };
    let file = asked
        .filter(|_| stage == LA_SER_ORIG && answer.folder_length > 0)
        .and_then(|path| replacement(path, answer.file));
    answer.file = file.or(answer.file);
    let written = file.zip(answer.path.get_mut(answer.folder_length..));
    if written.is_some_and(|(file, rest)| write(rest, file.as_bytes())) { answer.path.as_ptr() } else { name }
}

/// Writes a C string, if it fits.
fn write(room: &mut [u8], text: &[u8]) -> bool {
    // Volatile, lest the loop become a call to libc.
    // SAFETY: the place comes from a mutable reference.
    room.iter_mut()
        .zip(text.iter().chain(&[0]))
        .for_each(|(place, byte)| unsafe { (&raw mut *place).write_volatile(*byte) });
    text.len() < room.len()
}

/// # Safety
/// `text` is null or a C string that outlives the result.
unsafe fn bytes<'a>(text: *const u8) -> Option<&'a [u8]> {
    // SAFETY: the count stops at the final NUL. Volatile, lest the loop become a call to libc.
    (!text.is_null()).then(|| unsafe {
        core::slice::from_raw_parts(text, (0..).take_while(|index| text.add(*index).read_volatile() != 0).count())
    })
}

/// Nothing above can panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
