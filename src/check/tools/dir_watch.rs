//! Wakes a check when a name appears in or leaves a directory.
//!
//! Polling alone is correct, so every failure here is silent. One inotify instance serves all
//! checks, because a user gets only 128.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use futures_util::StreamExt;
use glob::Pattern;
use inotify::{EventStream, Inotify, WatchDescriptor, WatchMask, Watches};
use tokio::sync::Notify;

use super::lock;

const CHANGES: WatchMask = WatchMask::CREATE
    .union(WatchMask::DELETE)
    .union(WatchMask::MOVE)
    .union(WatchMask::CLOSE_WRITE)
    .union(WatchMask::ATTRIB)
    .union(WatchMask::ONLYDIR);

#[derive(Clone, Default)]
pub struct DirWatcher(Arc<OnceLock<Option<Arc<Hub>>>>);

struct Hub {
    watches: Watches,
    subscriptions: Mutex<Vec<(WatchDescriptor, Weak<Subscription>)>>,
}

/// Wakes its check until it is dropped.
pub struct Subscription {
    hub: Arc<Hub>,
    directory: WatchDescriptor,
    names: Pattern,
    wake: Arc<Notify>,
}

impl DirWatcher {
    /// Touches the filesystem, so it may block.
    pub fn subscribe(
        &self,
        directory: &Path,
        names: Pattern,
        wake: Arc<Notify>,
    ) -> Option<Arc<Subscription>> {
        let hub = self.0.get_or_init(Hub::start).as_ref()?;
        let directory = hub.watches.clone().add(directory, CHANGES).ok()?;
        let subscription = Arc::new(Subscription {
            hub: hub.clone(),
            directory: directory.clone(),
            names,
            wake,
        });
        lock(&hub.subscriptions).push((directory, Arc::downgrade(&subscription)));
        Some(subscription)
    }
}

impl Hub {
    fn start() -> Option<Arc<Self>> {
        let events = Inotify::init()
            .and_then(|inotify| inotify.into_event_stream(vec![0; 4096]))
            .ok()?;
        let hub = Arc::new(Self {
            watches: events.watches(),
            subscriptions: Mutex::default(),
        });
        tokio::spawn(hub.clone().dispatch(events));
        Some(hub)
    }

    async fn dispatch(self: Arc<Self>, mut events: EventStream<Vec<u8>>) {
        while let Some(Ok(event)) = events.next().await {
            // Collected first, because dropping a subscription takes the same lock.
            let listening: Vec<_> = lock(&self.subscriptions)
                .iter()
                .filter(|(directory, _)| *directory == event.wd)
                .filter_map(|(_, subscription)| subscription.upgrade())
                .collect();
            for subscription in listening {
                if event
                    .name
                    .as_ref()
                    .is_none_or(|name| subscription.names.matches(&name.to_string_lossy()))
                {
                    subscription.wake.notify_one();
                }
            }
            // A busy directory must not starve the rest of the agent.
            tokio::task::consume_budget().await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscriptions = lock(&self.hub.subscriptions);
        subscriptions.retain(|(_, subscription)| subscription.strong_count() > 0);
        if !subscriptions
            .iter()
            .any(|(directory, _)| *directory == self.directory)
        {
            // It fails only when the directory is gone, and the watch with it.
            let _ = self.hub.watches.clone().remove(self.directory.clone());
        }
    }
}
