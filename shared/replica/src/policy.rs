//! The compaction policy: which spills and layers to merge, and when.

use std::ops::Range;

use crate::{Layer, ReplicaLimits};

/// A checkpoint lists a merge's inputs a second time, and must still fit in one record.
const MAX_MERGE_INPUTS: usize = 48;
/// With fewer, large rows would be merged over and over.
const MIN_FAN_IN: usize = 8;
/// Deltas fold into the base when they reach this fraction of its rows…
const BASE_TO_DELTAS: u64 = 10;
/// …and this many rows, so that a small base is not rewritten for every change.
const MIN_ROWS_TO_FOLD: u64 = 64;

/// The neighbouring spills to merge now, if there are too many to read at once. Ask again after merging them.
pub fn spills_to_merge(spills: &[Layer], limits: &ReplicaLimits) -> Option<Range<usize>> {
    // A reader holds one group of each spill, and a row can be as large as several.
    let row_bytes = spills.iter().map(|spill| spill.bytes() / spill.rows().max(1)).max()? as usize;
    let fan_in = (limits.fan_in / (1 + row_bytes / limits.group_bytes)).max(limits.fan_in.min(MIN_FAN_IN));
    if spills.len() <= fan_in {
        return None;
    }
    // The more a merge outgrows its largest input, the fewer merges each row goes through.
    let growth = |range: &Range<usize>| {
        let sizes = spills[range.clone()].iter().map(|spill| spill.rows().max(1));
        sizes.clone().sum::<u64>() as f64 / sizes.max().unwrap_or(1) as f64
    };
    let ends = |start: usize| start + 2..=spills.len().min(start + fan_in.min(MAX_MERGE_INPUTS));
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
