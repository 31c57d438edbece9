//! Values that a program caches on communicators, datatypes and windows.

use rampion_base::{Result, error};
use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

/// The keys that MPI defines. Their values are facts about the object or the job, and are never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    TagUb,
    Io,
    Host,
    WtimeIsGlobal,
    Appnum,
    LastUsedCode,
    UniverseSize,
    Ft,
    WinBase,
    WinDispUnit,
    WinSize,
    WinCreateFlavor,
    WinModel,
}

pub enum Keyval {
    Builtin(Builtin),
    /// The callbacks, whose type says which kind of object the key is for.
    User(Box<dyn Any>),
}

type Callback<T, R> = Box<dyn Fn(&Rc<T>, &Rc<Keyval>, usize) -> Result<R>>;

struct Callbacks<T> {
    copy: Callback<T, Option<usize>>,
    delete: Callback<T, ()>,
}

impl Keyval {
    /// Each callback gets the object, the key and the value. `copy` gives the duplicate's value, if it is to have one.
    pub fn new<T: HasAttributes>(
        copy: impl Fn(&Rc<T>, &Rc<Self>, usize) -> Result<Option<usize>> + 'static,
        delete: impl Fn(&Rc<T>, &Rc<Self>, usize) -> Result + 'static,
    ) -> Self {
        Self::User(Box::new(Callbacks::<T> { copy: Box::new(copy), delete: Box::new(delete) }))
    }

    /// Checks that the program made this key, and for this kind of object.
    pub fn check<T: HasAttributes>(&self) -> Result {
        self.callbacks::<T>().map(drop)
    }

    fn callbacks<T: HasAttributes>(&self) -> Result<&Callbacks<T>> {
        match self {
            Self::Builtin(_) => Err(error!(
                Keyval,
                "the key is predefined, but this call needs a {} key that the program created",
                T::NOUN
            )),
            Self::User(callbacks) => {
                callbacks.downcast_ref().ok_or_else(|| error!(Keyval, "the key was not created for a {}", T::NOUN))
            }
        }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Attributes(RefCell<Vec<(Rc<Keyval>, usize)>>);

impl Attributes {
    fn get(&self, key: &Keyval) -> Option<usize> {
        self.0.borrow().iter().find(|(known, _)| std::ptr::eq(&**known, key)).map(|(_, value)| *value)
    }

    fn remove(&self, key: &Rc<Keyval>) {
        self.0.borrow_mut().retain(|(known, _)| !Rc::ptr_eq(known, key));
    }

    fn newest(&self) -> Option<Rc<Keyval>> {
        self.0.borrow().last().map(|(key, _)| key.clone())
    }
}

/// A callback may itself set and delete attributes, so each step here looks the list up afresh.
pub trait HasAttributes: Sized + 'static {
    const NOUN: &str;

    fn attributes(&self) -> &Attributes;

    fn attribute(&self, key: &Keyval) -> Result<Option<usize>> {
        key.check::<Self>().map(|()| self.attributes().get(key))
    }

    fn set_attribute(self: &Rc<Self>, key: &Rc<Keyval>, value: usize) -> Result {
        self.delete_attribute(key)?;
        self.attributes().0.borrow_mut().push((key.clone(), value));
        Ok(())
    }

    /// An attribute whose callback fails stays.
    fn delete_attribute(self: &Rc<Self>, key: &Rc<Keyval>) -> Result {
        let callbacks = key.callbacks::<Self>()?;
        if let Some(value) = self.attributes().get(key) {
            (callbacks.delete)(self, key, value)?;
            self.attributes().remove(key);
        }
        Ok(())
    }

    /// Newest first, up to the first failure.
    fn delete_attributes(self: &Rc<Self>) -> Result {
        std::iter::from_fn(|| self.attributes().newest()).try_for_each(|key| self.delete_attribute(&key))
    }

    /// If a callback fails, what has been copied is deleted again.
    fn copy_attributes_to(self: &Rc<Self>, duplicate: &Rc<Self>) -> Result {
        let keys: Vec<_> = self.attributes().0.borrow().iter().map(|(key, _)| key.clone()).collect();
        let copied = keys.iter().try_for_each(|key| {
            let Some(value) = self.attributes().get(key) else { return Ok(()) };
            (key.callbacks::<Self>()?.copy)(self, key, value)?.map_or(Ok(()), |copy| duplicate.set_attribute(key, copy))
        });
        // The first failure is the one to report.
        copied.inspect_err(|_| drop(duplicate.delete_attributes()))
    }
}
