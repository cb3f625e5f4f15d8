//! Which row owns a record in the target, when several routes, keys or spellings reach the same one.

mod creates;
mod keys;
mod routes;
mod spelling;

use crate::support::Scene;

/// The methods of the writes that the shop got since it was last asked, each once.
fn methods(scene: &Scene) -> Vec<String> {
    let mut methods: Vec<String> =
        scene.take_writes().iter().map(|it| it.split(' ').next().expect("a method").into()).collect();
    methods.dedup();
    methods
}
