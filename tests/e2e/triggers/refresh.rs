//! Stock movements, which have their items read again.

use erpsync_sandbox::{Entity, Table, TimestampStyle, Type};
use serde_json::json;

use crate::support::{ODATA, Scene, Serving, assert_has, code, eventually, rows_served};

struct Warehouse {
    scene: Scene,
    movements: Table,
}

impl Warehouse {
    /// Ten items are in the shop, and both routes are paused.
    fn new(keys: &str, triggers: &str) -> Self {
        let scene = Scene::new(ODATA);
        let entity = Entity::new("Movements").key("No", Type::String).field("Items", Type::String);
        let movements = scene.erp.table("nl", entity.timestamp("ModifiedAt", TimestampStyle::Zoned));
        scene.activate(&format!(
            "{}  movements:
    source: {{connection: erp, entity: Movements, key: 'No', changed: ModifiedAt}}
    refresh: [{{route: items, keys: \"{keys}\"}}]
    triggers: [{triggers}]
",
            scene.config(ODATA)
        ));
        scene.load(10);
        Self { scene, movements }
    }

    /// Changes every item, in a way that no incremental read would notice.
    fn recount(&self, name: &str) {
        (0..10).for_each(|number| self.scene.items.edit_keeping_timestamp(code(number), json!({"Name": name})));
        self.scene.erp.take_log();
    }

    fn book(&self, items: &[usize]) {
        self.movements.put(json!({"No": "M-1", "Items": Vec::from_iter(items.iter().copied().map(code)).join(",")}));
    }

    /// Asserts that these items, and no others, were read since `recount`, and are in the shop.
    #[track_caller]
    fn assert_refreshed(&self, name: &str, items: &[usize]) {
        let found = Vec::from_iter(self.scene.products.find("Name", name).iter().map(|item| item["Code"].clone()));
        assert_eq!(found, Vec::from_iter(items.iter().copied().map(code)));
        let mut log = self.scene.erp.take_log();
        log.retain(|exchange| exchange.request.path.contains("/Items"));
        assert_eq!(rows_served(&log), items.len(), "{log:#?}");
    }
}

const LISTED: &str = "${split(Items, ',')}";

#[test]
fn a_movement_has_the_items_of_its_old_and_new_row_read_by_key() {
    let warehouse = Warehouse::new(LISTED, "");
    let scene = &warehouse.scene;
    scene.call(&["resume", "items"]).exits(0);
    warehouse.recount("booked");
    warehouse.book(&[1, 2]);
    let run = scene.json(&["run", "movements"]);
    assert_has(&run["partitions"][0], json!({"route": "items", "actual": "trickle", "updated": 2}));
    warehouse.assert_refreshed("booked", &[1, 2]);

    warehouse.recount("corrected");
    warehouse.book(&[2, 3]);
    scene.call(&["run", "movements"]).exits(0);
    warehouse.assert_refreshed("corrected", &[1, 2, 3]);

    warehouse.recount("quiet");
    scene.call(&["run", "movements", "--type", "full"]).exits(0);
    warehouse.assert_refreshed("quiet", &[]);

    warehouse.movements.delete("M-1");
    scene.call(&["run", "movements", "--type", "full", "--allow-deletes"]).exits(0);
    warehouse.assert_refreshed("quiet", &[2, 3]);
}

#[test]
fn a_paused_route_keeps_the_keys_until_it_is_resumed() {
    let warehouse = Warehouse::new(LISTED, "");
    warehouse.recount("booked");
    warehouse.book(&[4]);
    warehouse.scene.call(&["run", "movements"]).exits(0).prints(&["The inbox of route items waits"]);
    warehouse.assert_refreshed("booked", &[]);
    warehouse.scene.call(&["resume", "items"]).exits(0);
    warehouse.assert_refreshed("booked", &[4]);
}

#[test]
fn a_row_whose_keys_fail_is_named_and_stops_no_other() {
    let warehouse = Warehouse::new("${'A-00' + text(number(Items))}", "");
    warehouse.scene.call(&["resume", "items"]).exits(0);
    warehouse.recount("booked");
    warehouse.movements.put(json!({"No": "M-1", "Items": "some"}));
    warehouse.movements.put(json!({"No": "M-2", "Items": "7"}));
    warehouse.scene.call(&["run", "movements"]).exits(0).tells(&["row `M-1` refreshes nothing in `items`"]);
    warehouse.assert_refreshed("booked", &[7]);
}

#[test]
fn under_serve_a_scheduled_read_of_movements_refreshes_their_items() {
    let warehouse = Warehouse::new(LISTED, "{every: 1s}");
    let scene = &warehouse.scene;
    let _serving = Serving::start(scene);
    for route in ["items", "movements"] {
        scene.call(&["resume", route]).exits(0);
    }
    warehouse.recount("booked");
    warehouse.book(&[5, 6]);
    eventually("the shop has both items", || (scene.products.find("Name", "booked").len() == 2).then_some(()));
    warehouse.assert_refreshed("booked", &[5, 6]);
    assert_eq!(scene.list(&["runs", "items"])[0]["trigger"], "route");
}

#[test]
fn a_baseline_of_the_movements_is_none_of_their_items() {
    let warehouse = Warehouse::new(LISTED, "");
    warehouse.scene.call(&["resume", "items"]).exits(0);
    warehouse.recount("counted");
    warehouse.book(&[3]);
    warehouse.scene.call(&["run", "movements", "--baseline"]).exits(0);
    warehouse.assert_refreshed("counted", &[3]);
}
