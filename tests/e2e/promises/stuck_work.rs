//! No work is lost or left stuck by what happens around it.
