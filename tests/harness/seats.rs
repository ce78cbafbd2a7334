//! Limits how many shared scenarios run at once, whatever the number of test threads.
//!
//! A test that waits for an exclusive turn keeps its thread. With more threads than seats, the other tests go on
//! meanwhile, and the machine is still not overloaded.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::{Condvar, Mutex};

const SEATS: usize = 8;

static TAKEN: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

thread_local! {
    static OWN: RefCell<Weak<Seat>> = const { RefCell::new(Weak::new()) };
}

pub(super) struct Seat;

impl Seat {
    /// A test with scenarios in two labs needs one seat, or tests that each hold one could wait for one another.
    pub fn take() -> Rc<Self> {
        OWN.with_borrow(Weak::upgrade).unwrap_or_else(|| {
            *FREED
                .wait_while(TAKEN.lock().unwrap(), |taken| *taken == SEATS)
                .unwrap() += 1;
            let seat = Rc::new(Self);
            OWN.set(Rc::downgrade(&seat));
            seat
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        *TAKEN.lock().unwrap() -= 1;
        FREED.notify_one();
    }
}
