//! Handles and arrays of them.

use super::integers::in_element;
use super::{At, FromC, ToC};
use crate::raw::{HandleArray, HandlePlace, RawHandle, Slot, Slots, require};
use crate::{Abi, Kind, Object};
use rampion_base::{Error, ErrorClass, Result};
use rampion_os::lock::Held;
use std::marker::PhantomData;
use std::rc::Rc;

/// A handle that has not been looked up yet, and the variable that holds it, if the caller passed one.
pub struct Handle<'a, T> {
    source: Source,
    at: At<'a>,
    object: PhantomData<T>,
}

#[derive(Clone, Copy)]
enum Source {
    Value(i64),
    Variable(Slot),
}

impl<'a, T: Object> Handle<'a, T> {
    #[inline(always)]
    fn new(source: Source, at: At<'a>) -> Self {
        Self { source, at, object: PhantomData }
    }

    #[inline(always)]
    fn value(&self) -> i64 {
        match self.source {
            Source::Value(value) => value,
            Source::Variable(slot) => slot.read(),
        }
    }

    #[inline(always)]
    fn write(&self, value: i64) {
        if let Source::Variable(slot) = self.source {
            slot.write(value);
        }
    }

    #[inline(always)]
    fn id(&self) -> Result<u32> {
        self.at.abi.id(T::KIND, self.value()).ok_or_else(|| self.invalid())
    }

    #[inline(always)]
    fn invalid(&self) -> Error {
        invalid(self.at.abi, T::KIND, self.value(), self.at.name)
    }

    #[inline(always)]
    pub fn is_null(&self) -> bool {
        self.value() == self.at.abi.null(T::KIND)
    }

    /// Lends the object to `visit`, which must not wait, call back into the program or use a handle of this kind.
    #[inline(always)]
    pub fn with<R>(&self, visit: impl FnOnce(&mut T) -> R) -> Result<R> {
        let (table, id) = (T::table(self.at.held()), self.id()?);
        let mut visit = visit;
        loop {
            match table.with(id, visit) {
                Ok(result) => return Ok(result),
                Err(unused) => visit = unused,
            }
            load::<T>(self.at.abi, self.at.held(), self.at.name, self.value(), id)?;
        }
    }

    #[inline(always)]
    pub fn get(&self) -> Result<T>
    where
        T: Clone,
    {
        self.with(|object| object.clone())
    }

    /// Frees the handle, sets the caller's variable to null, and gives the object.
    #[inline(always)]
    pub fn take(&self) -> Result<T> {
        let id = self.id()?;
        let object = match T::table(self.at.held()).take_back(id) {
            Some(object) => object,
            None => take_predefined(self.at.abi, self.at.held(), self.at.name, self.value(), id)?,
        };
        self.write(self.at.abi.null(T::KIND));
        Ok(object)
    }

    /// Frees the handle of a live object that is never shared, if `empty` says that it has left nothing in it to drop.
    #[inline(always)]
    pub fn free_if(&self, empty: impl FnOnce(&mut T) -> bool) -> bool {
        let handle = self.value();
        let is_freed = crate::abi::is_live(T::KIND, handle) && T::table(self.at.held()).free_if(handle as u32, empty);
        if is_freed {
            self.write(self.at.abi.null(T::KIND));
        }
        is_freed
    }

    /// Whether [`take`](Self::take) would leave the program with no handle to the object. Never so if it is predefined.
    pub fn is_last(&self) -> bool {
        self.id().is_ok_and(|id| T::table(self.at.held()).is_last(id))
    }

    /// Gives the caller a handle to `object`, or the null handle.
    #[inline(always)]
    pub fn set(&self, object: Option<T>) -> Result {
        let id = match object {
            Some(object) => T::table(self.at.held()).hand_out(self.at.held(), object)?,
            None => 0,
        };
        self.write(self.at.abi.handle(T::KIND, id));
        Ok(())
    }
}

impl<T> Handle<'_, Rc<T>>
where
    Rc<T>: Object,
{
    /// A quicker [`get`](Self::get).
    #[inline(always)]
    fn share(&self) -> Result<Rc<T>> {
        match self.share_if_recent() {
            Some(object) => Ok(object),
            None => recall(self.at.abi, self.at.held(), self.at.name, self.value()),
        }
    }

    #[inline(always)]
    fn share_if_recent(&self) -> Option<Rc<T>> {
        // SAFETY: cloning frees nothing and does not wait.
        unsafe { self.if_recent(Rc::clone) }
    }

    /// Lends the object to `visit` if it has been used lately.
    ///
    /// # Safety
    /// `visit` must not free a handle or let go of the lock.
    #[inline(always)]
    pub unsafe fn if_recent<R>(&self, visit: impl FnOnce(&Rc<T>) -> R) -> Option<R> {
        // SAFETY: as the caller vouches.
        unsafe { Rc::<T>::table(self.at.held()).recent.with(self.at.abi, self.value(), visit) }
    }
}

#[cold]
#[inline(never)]
fn recall<T>(abi: &'static Abi, held: &Held, name: &'static str, handle: i64) -> Result<Rc<T>>
where
    Rc<T>: Object,
{
    let object = Handle::<Rc<T>>::new(Source::Value(handle), At::new(abi, Some(held), name)).get()?;
    // SAFETY: the table holds the object, and forgets the handle when it lets go.
    unsafe { Rc::<T>::table(held).recent.remember(abi, handle, &object) };
    Ok(object)
}

/// Puts a predefined object in its table. Any other handle that the table lacks is at fault.
#[cold]
#[inline(never)]
fn load<T: Object>(abi: &Abi, held: &Held, name: &str, handle: i64, id: u32) -> Result {
    match T::KIND.predefined().get(id as usize) {
        Some(_) if id > 0 => T::table(held).load_predefined(held, id),
        _ => Err(invalid(abi, T::KIND, handle, name)),
    }
}

#[cold]
#[inline(never)]
fn take_predefined<T: Object>(abi: &Abi, held: &Held, name: &str, handle: i64, id: u32) -> Result<T> {
    match T::KIND.predefined().get(id as usize).filter(|_| id > 0) {
        // Calls return these as they do any other, so programs free them.
        Some(constant) if matches!(T::KIND, Kind::Group | Kind::Errhandler | Kind::Message) => {
            T::predefined(held, *constant)
        }
        Some(constant) => {
            Err(Error::new(T::KIND.class(), format_args!("{name} is {}, which cannot be freed", constant.name())))
        }
        None => Err(invalid(abi, T::KIND, handle, name)),
    }
}

#[cold]
#[inline(never)]
fn invalid(abi: &Abi, kind: Kind, handle: i64, name: &str) -> Error {
    let shown = if i32::try_from(handle).is_ok() { u64::from(handle as u32) } else { handle as u64 };
    let fault = match abi.id(kind, handle) {
        Some(0) => format!("{}, but the call needs a real {}", kind.predefined()[0].name(), kind.noun()),
        Some(_) => format!("{shown:#x}, but that {} has been freed", kind.noun()),
        None => format!("{shown:#x}, which is no {}", kind.noun()),
    };
    Error::new(kind.class(), format_args!("{name} is {fault}"))
}

impl Kind {
    fn class(self) -> ErrorClass {
        match self {
            Self::Comm => ErrorClass::Comm,
            Self::Group => ErrorClass::Group,
            Self::Datatype => ErrorClass::Type,
            Self::Op => ErrorClass::Op,
            Self::Errhandler => ErrorClass::Errhandler,
            Self::Info => ErrorClass::Info,
            Self::Request | Self::Message => ErrorClass::Request,
            Self::Win => ErrorClass::Win,
            Self::File => ErrorClass::File,
            Self::Session => ErrorClass::Session,
            Self::Keyval => ErrorClass::Keyval,
        }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Comm => "communicator",
            Self::Group => "group",
            Self::Datatype => "datatype",
            Self::Op => "operation",
            Self::Errhandler => "error handler",
            Self::Info => "info object",
            Self::Request => "request",
            Self::Message => "message",
            Self::Win => "window",
            Self::File => "file",
            Self::Session => "session",
            Self::Keyval => "attribute key",
        }
    }
}

impl<'a, T: Object> FromC<'a, RawHandle> for Handle<'a, T> {
    #[inline(always)]
    fn from_c(raw: RawHandle, at: At<'a>) -> Result<Self> {
        Ok(Self::new(Source::Value(raw.0), at))
    }
}

impl<'a, T: Object> FromC<'a, HandlePlace> for Handle<'a, T> {
    #[inline(always)]
    fn from_c(raw: HandlePlace, at: At<'a>) -> Result<Self> {
        require(raw.0.start, at.name)?;
        Ok(Self::new(Source::Variable(raw.0.slot(0)), at))
    }
}

macro_rules! shared_from {
    ($($raw:ty),*) => {$(
        impl<T> FromC<'_, $raw> for Rc<T>
        where
            Self: Object,
        {
            #[inline(always)]
            fn from_c(raw: $raw, at: At) -> Result<Self> {
                Handle::<Self>::from_c(raw, at)?.share()
            }

            #[inline(always)]
            fn if_usual(raw: $raw, at: At) -> Option<Self> {
                Handle::<Self>::if_usual(raw, at)?.share_if_recent()
            }
        }

        impl<T> FromC<'_, $raw> for Option<Rc<T>>
        where
            Rc<T>: Object,
        {
            #[inline(always)]
            fn from_c(raw: $raw, at: At) -> Result<Self> {
                let handle = Handle::<Rc<T>>::from_c(raw, at)?;
                (!handle.is_null()).then(|| handle.share()).transpose()
            }
        }
    )*};
}
shared_from!(RawHandle, HandlePlace);

impl<T: Object> ToC<HandlePlace> for T {
    #[inline(always)]
    fn to_c(self, place: HandlePlace, at: At) -> Result {
        Some(self).to_c(place, at)
    }
}

impl<T: Object> ToC<HandlePlace> for Option<T> {
    #[inline(always)]
    fn to_c(self, place: HandlePlace, at: At) -> Result {
        if place.0.start.is_null() {
            return Ok(());
        }
        Handle::new(Source::Variable(place.0.slot(0)), at).set(self)
    }
}

/// The caller's array of handles.
pub struct Handles<'a, T> {
    slots: Slots,
    at: At<'a>,
    object: PhantomData<T>,
}

impl<'a, T: Object> FromC<'a, HandleArray> for Handles<'a, T> {
    #[inline(always)]
    fn from_c(HandleArray(slots): HandleArray, at: At<'a>) -> Result<Self> {
        if slots.length.is_some() {
            drop(slots.first(slots.stated_length(at.name)?, at.name)?);
        }
        Ok(Self { slots, at, object: PhantomData })
    }
}

impl<'a, T: FromC<'a, RawHandle>> FromC<'a, HandleArray> for Vec<T> {
    fn from_c(HandleArray(slots): HandleArray, at: At<'a>) -> Result<Self> {
        read(slots, slots.stated_length(at.name)?, at)
    }
}

fn read<'a, T: FromC<'a, RawHandle>>(slots: Slots, count: usize, at: At<'a>) -> Result<Vec<T>> {
    let slots = slots.first(count, at.name)?.enumerate();
    slots.map(|(index, slot)| T::from_c(RawHandle(slot.read()), at).map_err(|error| in_element(error, index))).collect()
}

impl<'a, T: Object> Handles<'a, T> {
    /// The length that the caller gave; 0 where `spec/` has none.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.slots.length.unwrap_or(0) as usize
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> Handle<'a, T> {
        assert!(index < self.len());
        Handle::new(Source::Variable(self.slots.slot(index)), self.at)
    }

    #[inline(always)]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Handle<'a, T>> {
        (0..self.len()).map(|index| self.at(index))
    }

    /// The first `count`, not yet looked up.
    pub fn each(&self, count: usize) -> Result<impl ExactSizeIterator<Item = Handle<'a, T>>> {
        Ok(self.slots.first(count, self.at.name)?.map(|slot| Handle::new(Source::Variable(slot), self.at)))
    }

    pub fn read(&self, count: usize) -> Result<Vec<T>>
    where
        T: FromC<'a, RawHandle>,
    {
        read(self.slots, count, self.at)
    }

    /// Hands out as many as the caller has room for.
    pub fn write(&self, objects: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Result {
        let objects = objects.into_iter();
        let slots = self.slots.first(self.slots.room_for(objects.len()), self.at.name)?;
        slots.zip(objects).try_for_each(|(slot, object)| Handle::new(Source::Variable(slot), self.at).set(Some(object)))
    }
}
