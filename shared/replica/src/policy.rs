//! When to merge what.

use std::ops::Range;

use crate::Layer;

/// Each spill costs its reader a window and a decoded group, so this bounds a comparison's memory.
const MAX_SPILLS: usize = 48;
/// Deltas fold into the base when they reach this fraction of its rows…
const BASE_TO_DELTAS: u64 = 10;
/// …and this many rows, so that a small base is not rewritten for every change.
const MIN_ROWS_TO_FOLD: u64 = 64;

/// The neighbouring spills to merge now, if there are more than 48. Ask again after merging them.
pub fn spills_to_merge(spills: &[Layer]) -> Option<Range<usize>> {
    if spills.len() <= MAX_SPILLS {
        return None;
    }
    // The more a merge outgrows its largest input, the fewer merges each row goes through.
    let growth = |range: &Range<usize>| {
        let sizes = spills[range.clone()].iter().map(|spill| spill.rows().max(1));
        sizes.clone().sum::<u64>() as f64 / sizes.max().unwrap_or(1) as f64
    };
    let ends = |start: usize| start + 2..=spills.len().min(start + MAX_SPILLS);
    let ranges = (0..spills.len()).flat_map(|start| ends(start).map(move |end| start..end));
    ranges.max_by(|a, b| growth(a).total_cmp(&growth(b)).then(b.start.cmp(&a.start)))
}

/// The layers of a version to merge before it is published. Ask again after merging them.
///
/// A range that starts at 0 holds every layer, so its tombstones can be dropped.
pub fn layers_to_merge(layers: &[Layer]) -> Option<Range<usize>> {
    let rows_from = |start: usize| layers[start..].iter().map(Layer::rows).sum::<u64>();
    let base = layers.first()?;
    if rows_from(1) >= (base.rows() / BASE_TO_DELTAS).max(MIN_ROWS_TO_FOLD) {
        return Some(0..layers.len());
    }
    // Each delta stays more than twice as large as all later ones together, which keeps them few.
    let start = (1..layers.len() - 1).find(|&delta| layers[delta].rows() <= 2 * rows_from(delta + 1))?;
    Some(start..layers.len())
}
