//! When a running gang is expected to end, from its run timeout and its predicted run time.

use muster_api::{Span, Time};

use super::booking_request::{BookingRequest, End};

/// A run that outlives a prediction of this length has none any more, so that a cluster at rest stays at rest.
const LONGEST_PREDICTION: Span = Span::seconds(30 * 86_400);

/// A prediction doubles each time that the run outlives it.
pub fn raised_prediction(predicted: Span, elapsed: Span) -> Option<Span> {
    let first = predicted.max(Span::seconds(1));
    std::iter::successors(Some(first), |last| {
        (*last < LONGEST_PREDICTION).then(|| last.times(2))
    })
    .find(|raised| *raised > elapsed)
}

impl BookingRequest {
    /// `end`, or an earlier time that the prediction gives.
    pub fn expected_end(&self, now: Time) -> End {
        let predicted = self
            .predicted
            .filter(|_| self.end != End::Never)
            .and_then(|predicted| raised_prediction(predicted, now - self.admitted));
        predicted.map_or(self.end, |run| self.end.min(End::By(self.admitted + run)))
    }
}
