//! Error handlers, and which one each object has.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::lock;

/// It gets the address of a handle, of the kind that it was made for.
pub type Callback = unsafe extern "C-unwind" fn(*mut u8, *mut c_int, ...);

/// One of the program's handlers. It keeps one handle, as programs compare what they get with what they set.
pub struct Custom {
    pub callback: Callback,
    /// The [`Handle::KIND`] of the objects that it is for.
    pub kind: usize,
    pub references: AtomicUsize,
}

pub static HANDLERS: Table<Custom, MPI_Errhandler> = Table::new();

/// A counted reference to an error handler.
pub struct Handler(pub MPI_Errhandler);

fn is_predefined(handle: MPI_Errhandler) -> bool {
    matches!(handle, MPI_ERRORS_ARE_FATAL | MPI_ERRORS_ABORT | MPI_ERRORS_RETURN)
}

impl Handler {
    /// A handler for objects whose handles are of the kind `H`.
    pub unsafe fn new<H: Handle>(handle: MPI_Errhandler) -> Result<Self> {
        if !is_predefined(handle) && HANDLERS.get(handle)?.kind != H::KIND {
            bail!(MPI_ERR_ARG, "the error handler was not created for a {}", H::NOUN);
        }
        Self::count(handle)
    }

    unsafe fn count(handle: MPI_Errhandler) -> Result<Self> {
        if !is_predefined(handle) {
            HANDLERS.get(handle)?.references.fetch_add(1, Relaxed);
        }
        Ok(Self(handle))
    }

    pub fn into_handle(self) -> MPI_Errhandler {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Clone for Handler {
    fn clone(&self) -> Self {
        // SAFETY: this reference keeps the handler alive, unless the program freed its handle twice.
        unsafe { Self::count(self.0) }.unwrap_or(Self(MPI_ERRORS_ARE_FATAL))
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: the object goes only with its last reference.
        let _ = unsafe { release(self.0) };
    }
}

pub unsafe fn release(handle: MPI_Errhandler) -> Result {
    if !is_predefined(handle) && HANDLERS.get(handle)?.references.fetch_sub(1, AcqRel) == 1 {
        HANDLERS.remove(handle)?;
    }
    Ok(())
}

/// An object's handler, which is `None` until the program sets one.
pub type Choice = Arc<Mutex<Option<Handler>>>;

static CHOICES: Mutex<BTreeMap<Owner, Choice>> = Mutex::new(BTreeMap::new());

/// The part of a communicator, a window, a file or a session by which an error finds its handler.
pub struct Handled {
    owner: Owner,
    choice: Choice,
}

impl Handled {
    pub fn new(owner: impl Into<Owner>, handler: Option<Handler>) -> Self {
        let (owner, choice) = (owner.into(), Arc::new(Mutex::new(handler)));
        lock(&CHOICES).insert(owner, choice.clone());
        Self { owner, choice }
    }

    pub fn handler(&self) -> Option<Handler> {
        lock(&self.choice).clone()
    }
}

impl Drop for Handled {
    fn drop(&mut self) {
        let mut choices = lock(&CHOICES);
        // An object can outlive its handle for so long that another has been given the same.
        if choices.get(&self.owner).is_some_and(|choice| Arc::ptr_eq(choice, &self.choice)) {
            choices.remove(&self.owner);
        }
    }
}

/// That of a live object, or of `MPI_FILE_NULL`, whose handler new files inherit.
pub fn choice(owner: impl Into<Owner>) -> Option<Choice> {
    let (owner, mut choices) = (owner.into(), lock(&CHOICES));
    if owner == MPI_FILE_NULL.into() {
        choices.entry(owner).or_insert_with(|| Arc::new(Mutex::new(Some(Handler(MPI_ERRORS_RETURN)))));
    }
    choices.get(&owner).cloned()
}

/// The handler of an object, if it is live and has been given one.
pub fn chosen(owner: impl Into<Owner>) -> Option<Handler> {
    lock(&*choice(owner)?).clone()
}
