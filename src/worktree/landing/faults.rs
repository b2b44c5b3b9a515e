//! Lets a test act before each change that its thread's landing makes to the disk.

use std::cell::{Cell, RefCell};
use std::io;

type Hook = Box<dyn FnMut() -> io::Result<()>>;

thread_local! {
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
    pub static HAS_ATOMIC_RENAMES: Cell<bool> = const { Cell::new(true) };
}

pub fn step() -> io::Result<()> {
    HOOK.with_borrow_mut(|hook| hook.as_mut().map_or(Ok(()), |hook| hook()))
}

pub fn has_atomic_renames() -> bool {
    HAS_ATOMIC_RENAMES.get()
}

/// Gives what `work` gives, and how many steps it took. `hook` is told the number of each, from 0.
pub fn with_hook<T>(
    mut hook: impl FnMut(usize) -> io::Result<()> + 'static,
    work: impl FnOnce() -> T,
) -> (T, usize) {
    let count = std::rc::Rc::new(Cell::new(0));
    let counted = count.clone();
    HOOK.set(Some(Box::new(move || hook(counted.replace(counted.get() + 1)))));
    let result = work();
    HOOK.set(None);
    (result, count.get())
}
