//! A queue gets its guarantee, whoever holds the room.
