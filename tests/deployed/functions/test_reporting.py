"""Versions on their way to analysts: exported through the api function, and mirrored by the worker."""

import csv
from pathlib import Path

import duckdb
import pytest
from harness.lambdas import Lambdas
from harness.postgres import postgres
from harness.processes import wait_for
from harness.resources import Resources
from harness.sandbox import Sandbox, items
from harness.user import User

REPORTS = 'reports: {type: postgres, url: "${secrets.DATABASE}"}'
STAGING = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'erpsync_staging%'"


def test_an_earlier_version_is_exported(user: User, lambdas: Lambdas, sandbox: Sandbox, tmp_path: Path) -> None:
    names = {"A": 'Crème, "brûlée"', "B": "Two\nlines"}
    for rows in names, {"A": "Renamed"}:
        sandbox.put(rows)
        user.start_full_run()
        lambdas.work_off_queue()

    for file in "items.csv", "items.parquet":
        user.erpsync("rows", "items", "--version", "1", "--output", file)

    with (tmp_path / "items.csv").open(newline="", encoding="utf-8") as lines:
        assert {row["Code"]: row["Name"] for row in csv.DictReader(lines)} == names
    exported = duckdb.read_parquet(str(tmp_path / "items.parquet"))
    assert dict(exported.select("Code, Name").fetchall()) == names
    assert exported.select("typeof(ModifiedAt)").fetchall() == [("TIMESTAMP WITH TIME ZONE",)] * 2


@pytest.mark.parametrize("settings", [{"ERPSYNC_SLICE_MILLIS": "1"}], ids=["1ms"])
def test_another_worker_goes_on_with_a_staged_load(
    user: User, lambdas: Lambdas, resources: Resources, sandbox: Sandbox
) -> None:
    sandbox.put(items(2500))
    with postgres() as database:
        user.secrets["DATABASE"] = database.url
        user.erpsync("secret", "set", "DATABASE", stdin=database.url)
        user.apply(target="{connection: reports, table: items}", connection=REPORTS)
        run = user.start_full_run()
        while not (staging := database.sql(STAGING)):
            message = wait_for("a message", lambda: resources.receive(resources.jobs))
            assert not lambdas.hand_over(message)
            resources.delete(message)

        assert 0 < int(database.sql(f"SELECT count(*) FROM {staging}")) < 2500
        assert database.sql("SELECT count(*) FROM items") == "0"
        lambdas.kill_and_replace("worker")
        lambdas.tick_until("the run to end", lambda: user.run_states()[run] != "running")

        assert user.run_states()[run] == "succeeded"
        assert dict(row.split("|") for row in database.sql("SELECT sku, name FROM items").splitlines()) == items(2500)
        assert (database.sql("SELECT version FROM erpsync_versions"), database.sql(STAGING)) == ("1", "")
