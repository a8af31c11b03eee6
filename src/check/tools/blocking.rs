//! Runs calls that may never return, such as those into a dead NFS mount, at one thread each.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::lock;
use crate::model::Verdict;

type Turn = tokio::sync::Mutex<()>;

/// Global, so that a check that is edited or started again queues behind its own hung call.
static TURNS: Mutex<BTreeMap<String, Weak<Turn>>> = Mutex::new(BTreeMap::new());

/// Tells long work that nobody waits for its result any more.
#[derive(Clone, Default)]
pub struct Abandoned(Arc<AtomicBool>);

impl Abandoned {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct SetOnDrop(Abandoned);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}

/// Runs `work` on a thread once no earlier work under the same `key` is still running.
pub async fn run<T: Send + 'static>(
    key: String,
    work: impl FnOnce(&Abandoned) -> Result<T, Verdict> + Send + 'static,
) -> Result<T, Verdict> {
    let turn = turn_for(key).lock_owned().await;
    let abandoned = Abandoned::default();
    let _on_drop = SetOnDrop(abandoned.clone());
    let thread = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work(&abandoned)
    });
    thread
        .await
        .map_err(|error| Verdict::unusable(format!("the attempt broke off: {error}")))?
}

fn turn_for(key: String) -> Arc<Turn> {
    let mut turns = lock(&TURNS);
    turns.retain(|_, turn| turn.strong_count() > 0);
    turns.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
        let turn = Arc::default();
        turns.insert(key, Arc::downgrade(&turn));
        turn
    })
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
