//! Whether two routes address the same records, as far as the configuration shows.
//!
//! Every route is compared with every other, so nothing here allocates.

use super::{Config, Connection, Route, Writes};

/// An entity, or the address of a collection without the part that names a record.
#[derive(Clone, Copy)]
pub(super) struct Collection<'a> {
    connection: &'a str,
    path: &'a str,
    is_entity: bool,
}

/// A route may address its records in two ways, such as by `list` and by `get`.
pub(super) type Collections<'a> = [Option<Collection<'a>>; 2];

impl Route {
    pub(super) fn collections_read(&self) -> Collections<'_> {
        let (source, connection) = (&self.source, self.source.connection.as_str());
        match &source.list {
            Some(list) => [Some(list), source.get.as_ref()].map(|it| Some(Collection::at(connection, &it?.path))),
            None => [source.entity.as_deref().map(|path| Collection { connection, path, is_entity: true }), None],
        }
    }

    pub(super) fn collections_written(&self) -> Collections<'_> {
        let Some(target) = &self.target else { return [None, None] };
        let connection = target.connection.as_str();
        let requests = match &target.writes {
            Writes::Entity { entity, .. } => {
                return [Some(Collection { connection, path: entity, is_entity: true }), None];
            }
            Writes::Upsert(upsert) => [Some(upsert), None],
            Writes::Create { create, update, .. } => [Some(create), update.as_deref()],
        };
        requests.map(|request| Some(Collection::at(connection, &request?.path)))
    }
}

impl<'a> Collection<'a> {
    /// From `/items`, `/items/${id}.json` or `/Items('${id}')?x=1`. `/items/${id}/stock` is a collection of its own.
    fn at(connection: &'a str, written: &'a str) -> Self {
        let (mut depth, mut last, mut end) = (0_u32, 0, written.len());
        for (at, byte) in written.bytes().enumerate() {
            match (byte, depth) {
                (b'{', _) => depth += 1,
                (b'}', _) => depth = depth.saturating_sub(1),
                (b'/', 0) if !matches!(written.as_bytes().get(at + 1), None | Some(b'?')) => last = at,
                (b'?', 0) => {
                    end = at;
                    break;
                }
                _ => {}
            }
        }
        let segment = &written[last..end];
        let path = match segment.find('$').filter(|at| segment[*at..].trim_end_matches('/') != "${partition}") {
            Some(at) => &written[..last + segment[..at].find('(').unwrap_or(0)],
            None => written[..end].trim_end_matches(".json"),
        };
        Self { connection, path, is_entity: false }
    }
}

impl Config {
    pub(super) fn overlap(&self, some: &Collections, others: &Collections) -> bool {
        some.iter().flatten().any(|one| others.iter().flatten().any(|other| self.is_same(one, other)))
    }

    fn is_same(&self, a: &Collection, b: &Collection) -> bool {
        let is_equal = |(a, b): (&str, &str)| a.eq_ignore_ascii_case(b);
        if !backwards(a.path).zip(backwards(b.path)).all(is_equal) {
            return false;
        }
        let (of_a, of_b) = (&self.connections[a.connection], &self.connections[b.connection]);
        let [root_a, root_b] = [of_a, of_b].map(|it| it.url.split('?').next().unwrap_or_default());
        // A system puts a prefix of its own before an entity, such as its version or the company.
        let is_below_one_root = (a.is_entity || b.is_entity)
            && [a, b].iter().all(|it| backwards(it.path).next().is_some())
            && is_same_address(backwards(root_a), backwards(root_b));
        let [whole_a, whole_b] = [(a, root_a), (b, root_b)].map(|(it, root)| backwards(it.path).chain(backwards(root)));
        (is_below_one_root || is_same_address(whole_a, whole_b))
            && (a.connection == b.connection || may_be_one_company(of_a, of_b))
    }
}

fn backwards(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').filter(|segment| !segment.is_empty())
}

fn is_same_address<'a>(mut a: impl Iterator<Item = &'a str>, mut b: impl Iterator<Item = &'a str>) -> bool {
    a.all(|segment| b.next().is_some_and(|other| segment.eq_ignore_ascii_case(other))) && b.next().is_none()
}

/// One address may serve several companies, which partitions, a header or the query tell apart.
fn may_be_one_company(a: &Connection, b: &Connection) -> bool {
    let queries = a.url.split_once('?').zip(b.url.split_once('?'));
    (a.listing.is_some() || b.listing.is_some() || a.partitions.iter().any(|name| b.partitions.contains(name)))
        && a.headers.iter().all(|(name, value)| b.headers.get(name).is_none_or(|other| other == value))
        && queries.is_none_or(|((_, a), (_, b))| a == b)
}
