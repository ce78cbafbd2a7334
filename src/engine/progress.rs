//! How far each watch has come, so that it can be compared with a list from the API server.

use serde_json::{Value, json};

use super::Engine;

impl Engine {
    /// The body of `/watches`.
    pub fn watch_progress(&self) -> Value {
        let watches = self.feeds.iter().map(|(feed, state)| {
            let (collection, progress) = (&state.collection, self.mirror.progress(feed));
            json!({
                "apiVersion": collection.api_version,
                "resource": collection.plural,
                "namespace": feed.namespace,
                "label": collection.label,
                "name": collection.name,
                "listed": progress.is_listed,
                "failing": state.trouble.is_some(),
                "objects": progress.objects,
                "resourceVersion": progress.version,
            })
        });
        json!({"ready": self.is_ready(), "watches": Value::from_iter(watches)})
    }
}
