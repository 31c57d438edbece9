//! The tables that turn ids into objects.
//!
//! A live id is five bits of kind, five of generation and 22 of index. A predefined id is a small index, whose entry is
//! filled on first use. An object has one id however often it is handed out, and each handing out is freed once.

use crate::abi::{Constant, Kind, PREFIX_SHIFT};
use crate::recent::Recent;
use rampion_base::{Result, ensure, error};
use rampion_os::lock::Held;
use std::cell::RefCell;
use std::collections::BTreeMap;

const INDEX_BITS: u32 = 22;
const INDEX: u32 = (1 << INDEX_BITS) - 1;
const NONE_VACANT: u32 = u32::MAX;
const GENERATION: u32 = ((1 << PREFIX_SHIFT) - 1) & !INDEX;

/// What a handle stands for. [`stored!`](crate::stored) writes all but the last two items.
pub trait Object: Sized + 'static {
    const KIND: Kind;

    fn table(held: &Held) -> &Table<Self>;

    /// For an `Rc`: its address, and another reference.
    fn shared(&self) -> Option<(usize, Self)> {
        None
    }

    /// The object behind a constant of this kind, other than the null handle.
    fn predefined(_: &Held, constant: Constant) -> Result<Self> {
        Err(error!(Intern, "{} has no object", constant.name()))
    }

    /// The inverse of [`predefined`](Self::predefined).
    fn constant(&self, _: &Held) -> Option<Constant> {
        None
    }
}

/// The start of an `impl Object`: `stored!(Request: Request)`, or `stored!(Comm: Rc<Comm>, shared)`.
#[macro_export]
macro_rules! stored {
    ($kind:ident: $object:ty) => {
        const KIND: $crate::Kind = $crate::Kind::$kind;

        #[inline(always)]
        fn table(held: &rampion_os::lock::Held) -> &$crate::Table<Self> {
            static TABLE: rampion_os::lock::Locked<$crate::Table<$object>> =
                // SAFETY: objects leave the table only for bodies, which run under the lock.
                unsafe { rampion_os::lock::Locked::new($crate::Table::new()) };
            TABLE.get(held)
        }
    };
    ($kind:ident: $object:ty, shared) => {
        $crate::stored!($kind: $object);

        #[inline(always)]
        fn shared(&self) -> Option<(usize, Self)> {
            Some((std::rc::Rc::as_ptr(self).addr(), self.clone()))
        }
    };
}

struct Entry<T> {
    id: u32,
    /// How many times the program has yet to free it. In a vacant entry, the index of the next such.
    handed_out: u32,
    object: Option<T>,
}

struct Entries<T> {
    all: Vec<Entry<T>>,
    vacant: u32,
    by_address: BTreeMap<usize, u32>,
}

pub struct Table<T> {
    entries: RefCell<Entries<T>>,
    pub(crate) recent: Recent<T>,
}

impl<T> Entry<T> {
    #[inline(always)]
    fn vacate(&mut self, id: u32, first_vacant: &mut u32) -> Option<T> {
        self.handed_out = std::mem::replace(first_vacant, id & INDEX);
        self.id = id & !GENERATION | id.wrapping_add(1 << INDEX_BITS) & GENERATION;
        self.object.take()
    }
}

#[inline(always)]
fn find<T>(all: &mut [Entry<T>], id: u32) -> Option<&mut Entry<T>> {
    all.get_mut((id & INDEX) as usize).filter(|entry| entry.id == id)
}

impl<T: Object> Entries<T> {
    fn reserve_predefined(&mut self) {
        let ids = self.all.len() as u32..T::KIND.predefined().len() as u32;
        self.all.extend(ids.map(|id| Entry { id, handed_out: 0, object: None }));
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> Result {
        self.reserve_predefined();
        let index = self.all.len() as u32;
        ensure!(index <= INDEX, NoMem, "{index} {} handles are in use, which is the limit; free some", T::KIND.noun());
        self.all.push(Entry { id: T::KIND.prefix() | index, handed_out: NONE_VACANT, object: None });
        self.vacant = index;
        Ok(())
    }
}

impl<T: Object> Table<T> {
    #[expect(clippy::new_without_default, reason = "tables are statics")]
    pub const fn new() -> Self {
        let entries = Entries { all: Vec::new(), vacant: NONE_VACANT, by_address: BTreeMap::new() };
        Self { entries: RefCell::new(entries), recent: Recent::new() }
    }

    /// Runs `visit`, which must not use this table, on a live object. Gives `visit` back if there is none.
    #[inline(always)]
    pub(crate) fn with<R, F: FnOnce(&mut T) -> R>(&self, id: u32, visit: F) -> Result<R, F> {
        match find(&mut self.entries.borrow_mut().all, id).and_then(|entry| entry.object.as_mut()) {
            Some(object) => Ok(visit(object)),
            None => Err(visit),
        }
    }

    pub(crate) fn load_predefined(&self, held: &Held, id: u32) -> Result {
        let object = T::predefined(held, T::KIND.predefined()[id as usize])?;
        let entries = &mut *self.entries.borrow_mut();
        entries.reserve_predefined();
        entries.by_address.extend(object.shared().map(|(address, _)| (address, id)));
        entries.all[id as usize].object = Some(object);
        Ok(())
    }

    /// The id that the program already has for this object.
    pub(crate) fn known_id(&self, held: &Held, object: &T) -> Option<u32> {
        let known = self.entries.borrow().by_address.get(&object.shared()?.0).copied();
        known.or_else(|| predefined_id(held, object))
    }

    #[inline(always)]
    pub(crate) fn hand_out(&self, held: &Held, object: T) -> Result<u32> {
        let address = object.shared().map(|(address, _)| address);
        if let Some(id) = if address.is_some() { self.known_id(held, &object) } else { predefined_id(held, &object) } {
            if let Some(entry) = find(&mut self.entries.borrow_mut().all, id) {
                entry.handed_out = entry.handed_out.saturating_add(1);
            }
            return Ok(id);
        }
        let entries = &mut *self.entries.borrow_mut();
        while entries.vacant as usize >= entries.all.len() {
            entries.grow()?;
        }
        let entry = &mut entries.all[entries.vacant as usize];
        entries.vacant = std::mem::replace(&mut entry.handed_out, 1);
        // The entry was vacant, so there is nothing to drop.
        std::mem::forget(entry.object.replace(object));
        if let Some(address) = address {
            entries.by_address.insert(address, entry.id);
        }
        Ok(entry.id)
    }

    /// Frees a live id once, and gives its object.
    #[inline(always)]
    pub(crate) fn take_back(&self, id: u32) -> Option<T> {
        let entries = &mut *self.entries.borrow_mut();
        let entry = find(&mut entries.all, id).filter(|_| id > INDEX)?;
        if let Some((address, object)) = entry.object.as_ref()?.shared() {
            entry.handed_out -= 1;
            if entry.handed_out > 0 {
                return Some(object);
            }
            entries.by_address.remove(&address);
            self.recent.forget(i64::from(id as i32));
        }
        entry.vacate(id, &mut entries.vacant)
    }

    /// `empty` returns whether it has left nothing in the object that needs dropping.
    #[inline(always)]
    pub(crate) fn free_if(&self, id: u32, empty: impl FnOnce(&mut T) -> bool) -> bool {
        let entries = &mut *self.entries.borrow_mut();
        let Some(entry) = find(&mut entries.all, id) else { return false };
        let is_empty = match &mut entry.object {
            Some(object) => empty(object),
            None => false,
        };
        if is_empty {
            std::mem::forget(entry.vacate(id, &mut entries.vacant));
        }
        is_empty
    }

    pub(crate) fn is_last(&self, id: u32) -> bool {
        id > INDEX
            && find(&mut self.entries.borrow_mut().all, id).is_some_and(|it| it.object.is_some() && it.handed_out == 1)
    }
}

#[inline(always)]
fn predefined_id<T: Object>(held: &Held, object: &T) -> Option<u32> {
    let constant = object.constant(held)?;
    Some(constant as u32 - T::KIND.predefined()[0] as u32)
}

/// Drops the table's references to predefined objects, so that the next use asks for them again.
pub fn forget_predefined<T: Object>(held: &Held) {
    T::table(held).recent.forget_all();
    let forgotten: Vec<_> = {
        let entries = &mut *T::table(held).entries.borrow_mut();
        entries.by_address.retain(|_, id| *id > INDEX);
        entries.all.iter_mut().take(T::KIND.predefined().len()).filter_map(|entry| entry.object.take()).collect()
    };
    drop(forgotten);
}

#[cfg(test)]
mod tests {
    use super::*;
    use rampion_os::lock::hold;
    use std::rc::Rc;

    impl Object for u64 {
        stored!(Request: u64);
    }

    impl Object for Rc<u64> {
        stored!(Comm: Rc<u64>, shared);
    }

    #[test]
    fn a_million_handles_are_distinct_and_go_stale() {
        let (held, table) = (hold(), Table::<u64>::new());
        let ids: Vec<_> = (0..1_000_000).map(|value| table.hand_out(&held, value).unwrap()).collect();
        for (value, &id) in (0..).zip(&ids) {
            assert_eq!(table.take_back(id), Some(value));
        }
        for _ in 0..31 {
            let id = table.hand_out(&held, 7).unwrap();
            assert_eq!(id & INDEX, ids[999_999] & INDEX);
            assert!(table.with(ids[999_999], |_| ()).is_err());
            assert_eq!((table.take_back(id), table.take_back(id)), (Some(7), None));
        }
    }

    #[test]
    fn the_cache_finds_only_what_is_live_and_only_in_its_own_language() {
        let c = crate::Abi::new(crate::Flavor::OpenMpi, [crate::Word::ABSENT; _], &[0; _]);
        let (fortran, held, table) = (c.in_fortran([crate::Word::ABSENT; _]), hold(), Table::new());
        // SAFETY: reading the number frees nothing.
        let find = |abi, handle| unsafe { table.recent.with(abi, handle, |object: &Rc<u64>| **object) };
        assert!((-1000..1000).all(|handle| find(&c, handle).or(find(&fortran, handle)).is_none()));
        let object = Rc::new(5);
        let id = table.hand_out(&held, object.clone()).unwrap();
        let handle = i64::from(id as i32);
        // SAFETY: the object outlives the table's use.
        unsafe { table.recent.remember(&fortran, handle, &object) };
        assert_eq!((find(&fortran, handle), find(&c, handle)), (Some(5), None));
        table.take_back(id);
        assert_eq!(find(&fortran, handle), None);
    }

    #[test]
    fn an_object_keeps_its_id_until_each_copy_is_freed() {
        let (held, table, object) = (hold(), Table::new(), Rc::new(5));
        let id = table.hand_out(&held, object.clone()).unwrap();
        assert_eq!(table.hand_out(&held, object.clone()).unwrap(), id);
        assert!(!table.is_last(id) && table.take_back(id).is_some());
        assert!(table.is_last(id) && table.take_back(id).is_some());
        assert_eq!((table.take_back(id), table.known_id(&held, &object), Rc::strong_count(&object)), (None, None, 1));
    }
}
