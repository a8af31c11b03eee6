//! Runs calls that may never return, such as those into a dead NFS mount, at one thread each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::lock;
use crate::model::Verdict;

/// Nothing is ever sent: the channel closes when its call returns.
type Return = watch::Receiver<()>;

/// Calls that were given up on, by key. Global, so that a check that is edited or started again
/// still waits behind its own.
static OVERDUE: Mutex<Vec<(String, Return)>> = Mutex::new(Vec::new());

/// Tells long work that nobody waits for its result any more.
#[derive(Clone, Default)]
pub struct Abandoned(Arc<AtomicBool>);

impl Abandoned {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Abandons its call when it is dropped.
struct Waiter {
    key: String,
    returned: Return,
    abandoned: Abandoned,
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.abandoned.0.store(true, Ordering::Relaxed);
        if is_outstanding(&self.returned) {
            lock(&OVERDUE).push((std::mem::take(&mut self.key), self.returned.clone()));
        }
    }
}

/// Runs `work` on a thread once no abandoned work under the same `key` is still running. Work that
/// someone waits for holds up nothing, so that two checks of one slow thing run side by side.
pub async fn run<T: Send + 'static>(
    key: String,
    work: impl FnOnce(&Abandoned) -> Result<T, Verdict> + Send + 'static,
) -> Result<T, Verdict> {
    while let Some(mut earlier) = overdue(&key) {
        let _ = earlier.changed().await;
    }
    let (running, returned) = watch::channel(());
    let abandoned = Abandoned::default();
    let _waiter = Waiter {
        key,
        returned,
        abandoned: abandoned.clone(),
    };
    let thread = tokio::task::spawn_blocking(move || {
        let _running = running;
        work(&abandoned)
    });
    thread
        .await
        .map_err(|error| Verdict::unusable(format!("the attempt broke off: {error}")))?
}

fn overdue(key: &str) -> Option<Return> {
    let mut calls = lock(&OVERDUE);
    calls.retain(|(_, returned)| is_outstanding(returned));
    let (_, returned) = calls.iter().find(|(other, _)| other == key)?;
    Some(returned.clone())
}

fn is_outstanding(call: &Return) -> bool {
    call.has_changed().is_ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_hung_call_takes_one_thread_however_often_it_is_attempted() {
        let entered = Arc::new(AtomicUsize::new(0));
        let (release, released) = std::sync::mpsc::channel::<()>();
        let released = Arc::new(Mutex::new(released));
        for _ in 0..10 {
            let (entered, released) = (entered.clone(), released.clone());
            let hang = run("hung".into(), move |_| {
                entered.fetch_add(1, Ordering::SeqCst);
                Ok(released.lock().unwrap().recv().ok())
            });
            assert!(
                tokio::time::timeout(Duration::from_millis(10), hang)
                    .await
                    .is_err()
            );
        }
        assert_eq!(run("another".into(), |_| Ok(1)).await, Ok(1));

        drop(release);
        assert_eq!(run("hung".into(), |_| Ok(2)).await, Ok(2));
        assert_eq!(entered.load(Ordering::SeqCst), 1);
    }
}
