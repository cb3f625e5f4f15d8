"""A served program that has something of everything, and a request that succeeds for each operation."""

from dataclasses import dataclass, field
from typing import Any

from support.program import Served, eventually
from support.systems import Systems

# Every address is that of a server of this test.
CONNECTIONS = """\
public_url: {served}
connections:
  exact:
    type: exact-online
    url: {systems}
    client_id: an-app
    client_secret: ${{secrets.ERP_HOOK}}
    partitions: [700001]
    webhook: {{secret: "${{secrets.ERP_HOOK}}"}}
"""
ROUTES = """\
    triggers: [{event: [changed]}]
  accounts:
    source: {connection: exact, entity: sync/CRM/Accounts, approach: trickle}
  orders:
    source: {push: true, key: number}
    dispatch: [{otherwise: true, to: sales}]
  sales:
    target: {connection: shop, create: POST /orders, update: "PUT /orders/${id}", find: "GET /orders/${key}"}
"""


@dataclass
class Example:
    path: dict[str, Any] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    body: Any = None


@dataclass
class Scene:
    served: Served
    systems: Systems
    configuration: str

    @classmethod
    def fill(cls, served: Served, systems: Systems) -> "Scene":
        connections = CONNECTIONS.format(served=served.url, systems=systems.url)
        scene = cls(served, systems, served.configuration.replace("connections:\n", connections) + ROUTES)
        for name in ("gone", "purged"):
            served.apply(f"{scene.configuration}  {name}: {{source: {{push: true, key: number}}}}\n", activate=True)
            served.api("POST", f"/routes/{name}/records?run=false", {"number": 1})
        scene.reset()
        served.run()
        systems.items["nl"] |= {"N1": "Axe", "N5": ""}
        del systems.items["be"]["B2"]
        served.run()
        systems.products["N2"] = "Edited"
        served.run(action="verify", type="incremental")
        served.api("POST", "/routes/orders/records?run=false", {"number": 1})
        for route in ("orders", "sales"):
            scene.queue(route)
        scene.reset()
        served.api("POST", "/tokens", {"name": "spare", "execution": "read"})
        return scene

    def queue(self, route: str) -> None:
        path = "/runs/" + self.served.api("POST", f"/routes/{route}/runs", {"no_deliver": True})["run"]
        eventually(lambda: self.served.api("GET", path)["state"] != "running", f"the run of {route}")

    def reset(self) -> None:
        """Leaves an active configuration, and a draft that maps names otherwise."""
        self.served.apply(self.configuration, activate=True)
        self.served.apply(self.configuration.replace("name: ${Name}", "name: New ${Name}"))

    def examples(self) -> dict[str, Example]:
        """By operation id, in an order in which each succeeds. The first two need the systems stalled from now."""
        api = self.served.api
        runs = self.served.listed("/runs?route=items")
        ended, verified = (
            {"run": next(it["run"] for it in runs if it["action"] == kind)} for kind in ("read", "verify")
        )
        running = {"run": api("POST", "/routes/items/runs", {"type": "full", "partition": "be"})["run"]}
        consent = api("POST", "/connections/exact/consent")["id"]
        draft = api("GET", "/plan")["revision"]
        items, orders, sales, exact = (
            {"route": "items"},
            {"route": "orders"},
            {"route": "sales"},
            {"connection": "exact"},
        )
        refused = {"partition": "nl", "keys": ["N5"]}
        file = {"name": "erpsync.yaml", "text": self.configuration, "files": {}}
        return {
            "nudgeRun": Example(running),
            "cancelRun": Example(running),
            "getDocument": Example(),
            "listRevisions": Example(),
            "getRevision": Example({"revision": draft}),
            "getPlan": Example(),
            "planRecords": Example(items, {"revision": draft}),
            "listConnections": Example(),
            "listTokens": Example(),
            "listAudit": Example(),
            "listRuns": Example(query=items),
            "getRun": Example(ended),
            "listRunResults": Example(ended),
            "listRunFindings": Example(verified),
            "listFindings": Example(items),
            "listRoutes": Example(),
            "listPartitions": Example(items),
            "listVersions": Example(items),
            "listRows": Example(items, {"partition": "nl"}),
            "exportRows": Example(items),
            "diffVersions": Example(items, {"partition": "nl", "from": 1, "to": 2}),
            "findRecords": Example(query={"text": "N1"}),
            "traceRecord": Example(items, {"partition": "nl", "key": "N5"}),
            "listLanes": Example(),
            "listQueues": Example(),
            "listEntries": Example(items),
            "listCollectingRoutes": Example(),
            "listLoops": Example(items),
            "checkRecords": Example(orders, body=[{"without": "a key"}]),
            "pushRecords": Example(orders, body={"number": 2}),
            "setLink": Example(sales, body={"key": "1", "id": 7}),
            "clearLink": Example(sales, {"key": "1"}),
            "keepLinks": Example(sales, body={}),
            "resetLinks": Example(sales, body={"force": False}),
            "retryEntries": Example(items, body=refused),
            "resolveConflicts": Example(items, {"take": "source"}, body=refused),
            "skipEntries": Example(items, body=refused),
            "assumeLive": Example(items),
            "resumeRoute": Example(items),
            "pauseRoute": Example(items),
            "startRun": Example(body={"routes": ["items"]}),
            "startRouteRun": Example(items, body={"partition": "nl"}),
            "subscribe": Example(exact),
            "askForConsent": Example(exact),
            "getConsent": Example(exact, {"id": consent}),
            "answerConsent": Example(exact, body={"state": consent, "error": "access_denied"}),
            "setSecret": Example({"name": "SPARE"}, body={"value": "a secret"}),
            "createToken": Example(body={"name": "ci", "execution": "full", "expires": "30d"}),
            "revokeToken": Example({"name": "spare"}),
            "listRemovedRoutes": Example(),
            "purgeRoute": Example({"route": "purged"}),
            "cleanUp": Example(),
            "checkConfig": Example(body=file),
            "applyConfig": Example(body=file),
            "activateDraft": Example(),
            "rollBack": Example(),
        }
