//! Each kind of item is named, booked and started as its own controller needs.
