//! Manual runs and queue commands do exactly what was asked, whatever else runs meanwhile.

mod cancelled;
mod delivery;
mod merged;
