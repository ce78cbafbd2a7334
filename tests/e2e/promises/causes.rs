//! Status gives a cause in the words of whatever refused.
