//! Polls one piece of work, or one object.

use std::ops::ControlFlow;
use std::time::Duration;

use muster_engine::Request;
use muster_workload::view::Raw;

use super::Session;
use crate::app::api_error::ApiError;
use crate::app::report::Work;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Session {
    /// Waits until the object at this path is gone, or has been replaced.
    pub async fn until_gone(&self, path: &str, uid: &str) -> Result<(), ApiError> {
        loop {
            match self.call::<Raw>(Request::get(path.into())).await {
                Ok(object) if object.meta.uid == uid => {}
                Err(error) if error.is_transient() => {}
                Err(error) if error.code != Some(404) => return Err(error),
                _ => return Ok(()),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Passes the latest state of the work to `look` until that breaks. Transient errors are retried. Returns `None`
    /// once the work is deleted.
    pub async fn poll<T>(
        &self,
        work: &Work,
        mut look: impl AsyncFnMut(&Work) -> ControlFlow<T>,
    ) -> Result<Option<T>, ApiError> {
        loop {
            match self.call::<Raw>(Request::get(work.path())).await {
                Ok(object) if object.meta.uid == work.object.meta.uid => {
                    if let ControlFlow::Break(result) =
                        look(&Work::new(&work.dialect, object)).await
                    {
                        return Ok(Some(result));
                    }
                }
                Err(error) if error.is_transient() => {}
                Err(error) if error.code != Some(404) => return Err(error),
                _ => return Ok(None),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
