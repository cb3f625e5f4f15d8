//! Lists the rows that differ between two stored versions, a bounded part at a time.

use erpsync_core::Key;

use crate::{Layer, Replica, Result, Row, Scan};

const KEYS_PER_PART: usize = 2000;
const BYTES_PER_PART: usize = 2 << 20;
const SHARED_BYTES_PER_PART: usize = 2 * BYTES_PER_PART;

/// A key whose row is not the same in two versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changed {
    pub key: Key,
    pub before: Option<Row>,
    pub after: Option<Row>,
}

impl Changed {
    fn bytes(&self) -> usize {
        self.before.iter().chain(&self.after).map(|row| row.json.len()).sum()
    }
}

/// The changes within one range of keys. There may be none.
pub struct ChangedPart {
    pub rows: Vec<Changed>,
    /// The last key that was looked at, unless no other follows.
    pub more_after: Option<Key>,
}

/// The difference between two versions, in key order. Its cost depends on the layers that they do not share. It must be
/// dropped after an error.
pub struct Changes {
    replica: Replica,
    shared: Vec<Layer>,
    sides: [Side; 2],
    /// Taken from the sides, but too many for the last part.
    deferred: Vec<Changed>,
    keys_per_part: usize,
}

struct Side {
    rest: Scan,
    next: Option<Row>,
}

impl Side {
    async fn open(replica: &Replica, layers: &[Layer], after: Option<&Key>) -> Result<Self> {
        let mut rest = replica.scan(layers, after).await?;
        Ok(Self { next: rest.next().await?, rest })
    }

    async fn take(&mut self, key: &Key) -> Result<Option<Row>> {
        let row = self.next.take_if(|row| row.key == *key);
        if row.is_some() {
            self.next = self.rest.next().await?;
        }
        Ok(row)
    }
}

fn shared_layers(from: &[Layer], to: &[Layer]) -> usize {
    from.iter().zip(to).take_while(|(from, to)| from == to).count()
}

impl Changes {
    pub async fn open(replica: &Replica, from: &[Layer], to: &[Layer], after: Option<&Key>) -> Result<Self> {
        let shared = shared_layers(from, to);
        let sides =
            [Side::open(replica, &from[shared..], after).await?, Side::open(replica, &to[shared..], after).await?];
        let shared = from[..shared].to_vec();
        Ok(Self { replica: replica.clone(), shared, sides, deferred: Vec::new(), keys_per_part: KEYS_PER_PART })
    }

    /// How many rows must be looked at to find the difference.
    pub fn effort(from: &[Layer], to: &[Layer]) -> u64 {
        let shared = shared_layers(from, to);
        from[shared..].iter().chain(&to[shared..]).map(Layer::rows).sum()
    }

    fn next_key(&self) -> Option<Key> {
        self.sides.iter().filter_map(|side| Some(&side.next.as_ref()?.key)).min().cloned()
    }

    pub async fn next_part(&mut self) -> Result<ChangedPart> {
        let mut rows = std::mem::take(&mut self.deferred);
        let mut bytes: usize = rows.iter().map(Changed::bytes).sum();
        while rows.len() < self.keys_per_part
            && bytes < BYTES_PER_PART
            && let Some(key) = self.next_key()
        {
            let (before, after) = (self.sides[0].take(&key).await?, self.sides[1].take(&key).await?);
            let row = Changed { key, before, after };
            bytes += row.bytes();
            rows.push(row);
        }
        self.deferred = rows.split_off(rows.len().min(self.keys_per_part));
        self.keys_per_part = KEYS_PER_PART.min(self.keys_per_part + self.keys_per_part.div_ceil(8));
        // The delete of a wide row is small, so only the shared layers tell how many keys fit in a part.
        while !self.fill_from_shared(&mut rows).await? {
            self.keys_per_part = rows.len() / 2;
            self.deferred.splice(..0, rows.split_off(self.keys_per_part));
        }
        let has_more = !self.deferred.is_empty() || self.next_key().is_some();
        let more_after = rows.last().filter(|_| has_more).map(|last| last.key.clone());
        for row in &mut rows {
            row.before.take_if(|row| row.deleted);
            row.after.take_if(|row| row.deleted);
        }
        rows.retain(|row| row.before != row.after);
        Ok(ChangedPart { rows, more_after })
    }

    /// Looks up in the shared layers each row that one version's own layers lack. Returns whether they fit in a part.
    async fn fill_from_shared(&self, rows: &mut [Changed]) -> Result<bool> {
        let room = if rows.len() > 1 { SHARED_BYTES_PER_PART } else { usize::MAX };
        let open = rows.iter_mut().filter(|row| !self.shared.is_empty() && row.before.is_some() != row.after.is_some());
        let (keys, sides): (Vec<Key>, Vec<&mut Option<Row>>) = open
            .map(|row| (row.key.clone(), if row.before.is_none() { &mut row.before } else { &mut row.after }))
            .unzip();
        let Some(found) = self.replica.find_within(&self.shared, &keys, room).await? else { return Ok(false) };
        for (side, row) in sides.into_iter().zip(found) {
            *side = row;
        }
        Ok(true)
    }
}
