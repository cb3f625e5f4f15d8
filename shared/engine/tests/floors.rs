//! Checks the engine's layout by reading its source. A unit is a top-level module, or one module of `workers`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Lowest first. Each may use only those before it.
const FLOORS: [&str; 8] = ["error", "base", "usage", "records", "runtime", "workers", "dispatcher", "operations"];
/// No other worker may use these.
const JOBS: [&str; 7] = ["deliver", "events", "read", "retention", "run", "upkeep", "verify"];

/// A module's path below the crate's root, and its code without comments.
type Module = (Vec<String>, String);

fn modules(folder: &Path, parent: &[String]) -> Vec<Module> {
    let mut found = Vec::new();
    for file in fs::read_dir(folder).expect("the folder is readable").map(|it| it.expect("it lists files").path()) {
        let name = file.file_stem().and_then(|name| name.to_str()).expect("names are text");
        let path = [parent, &Vec::from_iter((name != "mod").then(|| name.to_owned()))].concat();
        if file.is_dir() {
            found.extend(modules(&file, &path));
        } else if path != ["lib"] {
            let text = fs::read_to_string(&file).expect("the file is readable");
            let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
            let (code, tests) = code.split_once("mod tests {").unwrap_or((&code, ""));
            found.push(([&path[..], &["tests".into()]].concat(), tests.to_owned()));
            found.push((path, code.to_owned()));
        }
    }
    found
}

fn engine() -> Vec<Module> {
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[])
}

fn unit(path: &[String]) -> String {
    path[..path.len().min(if path[0] == "workers" { 2 } else { 1 })].join("::")
}

/// Reads one path or `use` tree, and adds the absolute path of each of its leaves to `found`.
fn read_tree<'a>(text: &'a str, mut path: Vec<String>, found: &mut Vec<Vec<String>>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.trim_start().starts_with('}') {
            rest = read_tree(rest, path.clone(), found);
            rest = rest[rest.find([',', '}']).expect("braces are closed")..].trim_start_matches(',');
        }
        return &rest.trim_start()[1..];
    }
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()));
    match word {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        _ => path.push(word.to_owned()),
    }
    if let Some(rest) = rest.strip_prefix("::") {
        return read_tree(rest, path, found);
    }
    found.push(path);
    rest
}

/// For each unit, the other units that it names.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, code) in engine() {
        let mut found = Vec::new();
        for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
            if !code[..at].ends_with("::") {
                read_tree(&code[at..], path.clone(), &mut found);
            }
        }
        let used = found.iter().map(|used| unit(used)).filter(|used| *used != unit(&path) && used != "boxed");
        graph.entry(unit(&path)).or_default().extend(used);
    }
    graph
}

#[test]
fn a_module_uses_only_lower_floors() {
    let floor = |unit: &str| FLOORS.iter().position(|floor| unit.split("::").next() == Some(floor));
    for (from, used) in imports() {
        let own = floor(&from).unwrap_or_else(|| panic!("`{from}` is on no floor"));
        for to in used {
            assert!(floor(&to).is_some_and(|floor| floor <= own), "`{from}` uses `{to}`, which is on no lower floor");
        }
    }
}

#[test]
fn the_workers_have_no_cycle_and_none_uses_a_job() {
    let mut graph = imports();
    assert!(graph["workers::deliver"].contains("workers::planning"), "imports are not found");
    for (from, used) in graph.iter().filter(|(from, _)| from.starts_with("workers")) {
        for job in JOBS {
            assert!(!used.contains(&format!("workers::{job}")), "`{from}` uses the job `{job}`");
        }
    }
    while let Some((leaf, _)) = graph.iter().find(|(_, used)| used.iter().all(|to| !graph.contains_key(to))) {
        graph.remove(&leaf.clone());
    }
    assert!(graph.is_empty(), "these are in a cycle, or use one: {:?}", graph.keys());
}

/// A method that is defined above its type could be called from below, without any import to show it.
#[test]
fn a_type_name_means_one_thing_and_its_methods_lie_in_its_own_unit() {
    let (mut homes, mut impls) = (BTreeMap::new(), Vec::new());
    for (path, code) in engine() {
        for line in code.lines().filter(|line| !line.starts_with(' ')) {
            let words = Vec::from_iter(line.split(|it: char| !it.is_alphanumeric()).filter(|word| word.len() > 1));
            if let Some(pair) = words.windows(2).find(|pair| ["struct", "enum"].contains(&pair[0])) {
                assert!(homes.insert(pair[1].to_owned(), unit(&path)).is_none(), "two types are called `{}`", pair[1]);
            } else if words.first() == Some(&"impl") && !words.contains(&"for") {
                let (generics, _) = line.split_once("> ").filter(|_| line.starts_with("impl<")).unwrap_or(("impl", ""));
                let name = line[generics.len()..].split(['<', '>', ' ']).find(|word| !word.is_empty());
                impls.push((name.expect("an impl names a type").to_owned(), unit(&path)));
            }
        }
    }
    assert!(impls.contains(&("Slice".into(), "runtime".into())), "methods are not found");
    for (name, unit) in impls {
        // Only callers outside the crate are above the operations.
        let is_operation = name == "Engine" && unit == "operations";
        assert!(homes.get(&name) == Some(&unit) || is_operation, "`{unit}` adds methods to `{name}`");
    }
}

#[test]
fn only_the_handover_requests_delivery() {
    let users = engine().into_iter().filter(|(_, code)| code.contains("DeliverRequest"));
    assert_eq!(Vec::from_iter(users.map(|(path, _)| path.join("::"))), ["runtime::handover"]);
}
