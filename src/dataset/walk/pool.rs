//! Works through a stack of tasks that add more tasks, on more threads once it proves large.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::fs::lock;
use crate::fs::resources;

/// Beyond this, threads mostly wait for each other inside the kernel.
const MAX_THREADS: usize = 16;

pub trait Worker: Send {
    type Task: Send;

    fn perform(&mut self, task: Self::Task, stack: &Stack<Self::Task>);

    /// Whether enough has been done alone that more threads are worth starting.
    fn wants_more_threads(&self) -> bool;
}

/// Last in, first out, so that a tree is walked depth first and few directories are open at once.
pub struct Stack<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

struct State<T> {
    tasks: Vec<T>,
    /// Tasks waiting or being performed.
    unfinished: usize,
    idle_threads: usize,
}

impl<T> Stack<T> {
    pub fn push(&self, task: T) {
        let mut state = lock(&self.state);
        state.tasks.push(task);
        state.unfinished += 1;
        if state.idle_threads > 0 {
            self.changed.notify_one();
        }
    }

    /// Performs one task, or gives false once all are finished.
    fn perform_next(&self, worker: &mut impl Worker<Task = T>) -> bool {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        let waited = self.changed.wait_while(state, |state| {
            state.tasks.is_empty() && state.unfinished > 0
        });
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.idle_threads -= 1;
        let Some(task) = state.tasks.pop() else {
            return false;
        };
        drop(state);
        worker.perform(task, self);
        let mut state = lock(&self.state);
        state.unfinished -= 1;
        if state.unfinished == 0 {
            self.changed.notify_all();
        }
        true
    }
}

/// Gives back each thread's worker when every task is done.
pub fn run<H: Worker>(tasks: Vec<H::Task>, new_worker: impl Fn() -> H + Sync) -> Vec<H> {
    let state = State {
        unfinished: tasks.len(),
        tasks,
        idle_threads: 0,
    };
    let stack = Stack {
        state: Mutex::new(state),
        changed: Condvar::new(),
    };
    let workers = Mutex::new(Vec::new());
    let work_to_the_end = |mut worker| {
        while stack.perform_next(&mut worker) {}
        lock(&workers).push(worker);
    };
    let mut first = new_worker();
    while !first.wants_more_threads() {
        if !stack.perform_next(&mut first) {
            return vec![first];
        }
    }
    std::thread::scope(|scope| {
        for _ in 1..resources::threads().min(MAX_THREADS) {
            // A thread that cannot be had only makes the work slower.
            let _ =
                std::thread::Builder::new().spawn_scoped(scope, || work_to_the_end(new_worker()));
        }
        work_to_the_end(first);
    });
    workers.into_inner().unwrap_or_else(PoisonError::into_inner)
}
