//! A seeded simulation of the engine on a virtual clock.
