//! Windows: making them, their properties, and synchronisation.

use super::attributes::{create_keyval, found, free_keyval};
use super::errhandlers::{create, suited};
use crate::prelude::*;
use crate::{Kind, call_handler};
use Constant::{MODE_NOCHECK, MODE_NOPRECEDE, MODE_NOPUT, MODE_NOSTORE, MODE_NOSUCCEED};
use rampion_mpi::window::{Flavor, LockKind};
use rampion_mpi::{Builtin, HasAttributes};

pub fn win_create(base: Address, size: usize, disp_unit: isize, info: Option<&Info>, comm: &Comm) -> Result<Rc<Win>> {
    // SAFETY: the standard makes the caller keep the memory valid until the window is freed.
    unsafe { Win::create(comm, base.get()?, size, disp_unit, info) }
}

pub fn win_create_dynamic(info: Option<&Info>, comm: &Comm) -> Result<Rc<Win>> {
    // SAFETY: the standard makes the caller keep memory valid while it is attached.
    unsafe { Win::create_dynamic(comm, info) }
}

fn with_base(win: Rc<Win>) -> (usize, Rc<Win>) {
    (win.own_part().base.expose_provenance(), win)
}

pub fn win_allocate(size: usize, disp_unit: isize, info: Option<&Info>, comm: &Comm) -> Result<(usize, Rc<Win>)> {
    Win::allocate(comm, size, disp_unit, info).map(with_base)
}

pub fn win_allocate_shared(
    size: usize,
    disp_unit: isize,
    info: Option<&Info>,
    comm: &Comm,
) -> Result<(usize, Rc<Win>)> {
    Win::allocate_shared(comm, size, disp_unit, info).map(with_base)
}

pub fn win_shared_query(win: &Win, rank: Rank) -> Result<(usize, usize, usize)> {
    win.shared_part(win.target(rank)?).map(|part| (part.size, part.unit, part.base.expose_provenance()))
}

pub fn win_attach(win: &Win, base: Address, size: usize) -> Result {
    win.attach(base.get()?, size)
}

pub fn win_detach(win: &Win, base: Address) -> Result {
    win.detach(base.get()?)
}

pub fn win_free(held: &Held, win: Handle<Rc<Win>>) -> Result {
    let window = win.get()?;
    let freed = window.free()?.map_err(|error| blame(held, error, &window));
    win.take().and(freed)
}

pub fn win_get_group(win: &Win) -> Rc<Group> {
    Rc::new(win.group())
}

pub fn win_get_name(win: Option<&Win>, win_name: TextOut) -> Result<usize> {
    win_name.set(&win.map_or_else(|| "MPI_WIN_NULL".to_owned(), Win::name))
}

pub fn win_set_name(win: &Win, win_name: &str) {
    win.set_name(win_name);
}

pub fn win_get_info(win: &Win) -> Rc<Info> {
    Rc::new(win.info())
}

pub fn win_set_info(win: &Win, info: Option<&Info>) {
    info.inspect(|info| win.set_info(info));
}

pub fn win_create_errhandler(win_errhandler_fn: ErrorFn) -> Rc<Errhandler> {
    create(Kind::Win, win_errhandler_fn)
}

pub fn win_set_errhandler(win: &Win, errhandler: Rc<Errhandler>) -> Result {
    suited(Kind::Win, errhandler).map(|errhandler| win.set_errhandler(errhandler))
}

pub fn win_get_errhandler(win: &Win) -> Rc<Errhandler> {
    win.errhandler()
}

pub fn win_call_errhandler(abi: &Abi, held: &Held, _win: &Win, errorcode: i32) -> Result {
    call_handler(abi, held, errorcode)
}

pub fn win_create_keyval(win_copy_attr_fn: CopyFn, win_delete_attr_fn: DeleteFn, extra_state: usize) -> Rc<Keyval> {
    create_keyval::<Win>(win_copy_attr_fn, win_delete_attr_fn, extra_state)
}

pub fn win_free_keyval(held: &Held, win_keyval: Handle<Rc<Keyval>>) -> Result {
    free_keyval::<Win>(held, win_keyval)
}

pub fn win_set_attr(win: &Rc<Win>, win_keyval: &Rc<Keyval>, attribute_val: usize) -> Result {
    win.set_attribute(win_keyval, attribute_val)
}

pub fn win_get_attr(abi: &Abi, win: &Win, win_keyval: &Keyval) -> Result<(Option<usize>, bool)> {
    let Keyval::Builtin(builtin) = *win_keyval else { return win.attribute(win_keyval).map(found) };
    let (part, [unit, flavor, model]) = (win.own_part(), &win.int_attributes);
    let made_by = match win.flavor() {
        Flavor::Create => Constant::WIN_FLAVOR_CREATE,
        Flavor::Allocate => Constant::WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => Constant::WIN_FLAVOR_SHARED,
        Flavor::Dynamic => Constant::WIN_FLAVOR_DYNAMIC,
    };
    win.size_attribute.set(part.size as isize);
    unit.set(i32::try_from(part.unit).unwrap_or(abi.value(Constant::UNDEFINED) as i32));
    flavor.set(abi.value(made_by) as i32);
    model.set(abi.value(Constant::WIN_UNIFIED) as i32);
    Ok(found(Some(match builtin {
        Builtin::WinBase => part.base.expose_provenance(),
        Builtin::WinSize => win.size_attribute.as_ptr().expose_provenance(),
        Builtin::WinDispUnit => unit.as_ptr().expose_provenance(),
        Builtin::WinCreateFlavor => flavor.as_ptr().expose_provenance(),
        Builtin::WinModel => model.as_ptr().expose_provenance(),
        _ => return Err(error!(Keyval, "win_keyval is a key for communicators; use MPI_Comm_get_attr")),
    })))
}

pub fn win_delete_attr(win: &Rc<Win>, win_keyval: &Rc<Keyval>) -> Result {
    win.delete_attribute(win_keyval)
}

pub fn win_fence(assert: Named, win: &Win) -> Result {
    let assert = assert.only(ErrorClass::Assert, &[MODE_NOSTORE, MODE_NOPUT, MODE_NOPRECEDE, MODE_NOSUCCEED])?;
    win.fence(!assert.has(MODE_NOPRECEDE), !assert.has(MODE_NOSUCCEED))
}

/// Whether the call must check, where `MPI_MODE_NOCHECK` is the only assertion allowed.
fn checks(assert: Named) -> Result<bool> {
    Ok(!assert.only(ErrorClass::Assert, &[MODE_NOCHECK])?.has(MODE_NOCHECK))
}

pub fn win_post(group: &Group, assert: Named, win: &Win) -> Result {
    let assert = assert.only(ErrorClass::Assert, &[MODE_NOCHECK, MODE_NOSTORE, MODE_NOPUT])?;
    win.post(&win.ranks_of(group)?, !assert.has(MODE_NOCHECK))
}

pub fn win_start(group: &Group, assert: Named, win: &Win) -> Result {
    win.start(&win.ranks_of(group)?, checks(assert)?)
}

pub fn win_complete(win: &Win) -> Result {
    win.complete()
}

pub fn win_wait(win: &Win) -> Result {
    win.wait()
}

pub fn win_test(win: &Win) -> Result<bool> {
    win.test()
}

pub fn win_lock(lock_type: Named, rank: Rank, assert: Named, win: &Win) -> Result {
    let kinds = [(Constant::LOCK_SHARED, LockKind::Shared), (Constant::LOCK_EXCLUSIVE, LockKind::Exclusive)];
    let (kind, check) = (lock_type.one_of(ErrorClass::Locktype, &kinds)?, checks(assert)?);
    win.target(rank)?.map_or(Ok(()), |rank| win.lock(rank, kind, check))
}

pub fn win_unlock(rank: Rank, win: &Win) -> Result {
    win.target(rank)?.map_or(Ok(()), |rank| win.unlock(rank))
}

pub fn win_lock_all(assert: Named, win: &Win) -> Result {
    win.lock_all(checks(assert)?)
}

pub fn win_unlock_all(win: &Win) -> Result {
    win.unlock_all()
}

#[inline(always)]
pub fn win_flush(rank: Rank, win: &Win) -> Result {
    win.target(rank)?.map_or(Ok(()), |rank| win.flush(rank))
}

#[inline(always)]
pub fn win_flush_local(rank: Rank, win: &Win) -> Result {
    win.target(rank)?.map_or(Ok(()), |rank| win.flush_local(rank))
}

pub fn win_flush_all(win: &Win) -> Result {
    win.flush_all()
}

pub fn win_flush_local_all(win: &Win) -> Result {
    win.flush_local_all()
}

#[inline(always)]
pub fn win_sync(win: &Win) {
    win.sync();
}
