"""What each crate links, as docs/architecture.md gives it."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[2]
CLOUD = "aws-(?!lc-).*|lambda_.*"  # aws-lc is the cryptography under TLS.
HTTP_CLIENT = "reqwest|hyper.*|ureq"


class Graph:
    """Of normal dependencies, with default features."""

    def __init__(self) -> None:
        host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
        command = ["cargo", "metadata", "--format-version=1", "--locked", "--filter-platform", host]
        metadata = json.loads(subprocess.check_output(command, cwd=ROOT))
        self.packages: dict[str, Any] = {it["id"]: it for it in metadata["packages"]}
        self.nodes: dict[str, Any] = {it["id"]: it for it in metadata["resolve"]["nodes"]}
        self.ours: dict[str, str] = {self.packages[it]["name"]: it for it in metadata["workspace_members"]}

    def declared(self, package: str) -> list[Any]:
        return [it for it in self.packages[package]["dependencies"] if it["kind"] is None]

    def direct(self, package: str) -> set[str]:
        # The metadata merges the features of all crates. So it shows what only `erpsync-aws` asks of `object_store`,
        # and what only the program's tests and its feature `sqs` ask for.
        is_merged = self.packages[package]["name"] in ("object_store", "erpsync")
        names = {it["name"] for it in self.declared(package) if not (is_merged and it["optional"])}
        return {it for it in self.nodes[package]["dependencies"] if self.packages[it]["name"] in names}

    def linked(self, crate: str, pattern: str) -> set[str]:
        found, new = set[str](), {self.ours[crate]}
        while new := {it for package in new for it in self.direct(package)} - found:
            found |= new
        return {name for it in found if re.fullmatch(pattern, name := self.packages[it]["name"])}


@pytest.fixture(scope="module")
def graph() -> Graph:
    return Graph()


def test_the_shared_crates_depend_on_each_other_as_the_manual_says(graph: Graph) -> None:
    rows = re.findall(r"^\| (`shared/.+?) \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    stated = {
        f"erpsync-{crate}": {f"erpsync-{it}" for it in re.findall(r"\w+", needs)}
        for crates, needs in rows
        for crate in re.findall(r"shared/(?:systems/)?(\w+)", crates)
    }
    shared = [f"erpsync-{folder.name}" for folder in ROOT.glob("shared/*")] + ["erpsync-sqs"]
    assert {it: {need["name"] for need in graph.declared(graph.ours[it])} & set(graph.ours) for it in shared} == stated


def test_the_engine_links_no_cloud_sdk_or_http_client(graph: Graph) -> None:
    assert graph.linked("erpsync-engine", f"{CLOUD}|{HTTP_CLIENT}") == set()
    assert "reqwest" in graph.linked("erpsync-http", HTTP_CLIENT)


def test_only_the_aws_crate_asks_object_store_for_a_cloud(graph: Graph) -> None:
    needs = [(crate, need) for crate, package in graph.ours.items() for need in graph.declared(package)]
    assert [crate for crate, need in needs if need["name"] == "object_store" and need["features"]] == ["erpsync-aws"]


def test_webhooks_need_no_parquet_and_no_expressions(graph: Graph) -> None:
    assert graph.linked("erpsync-hooks", "parquet|erpsync-.*") == {"erpsync-core"}


def test_the_program_links_the_aws_sdk_only_with_its_feature(graph: Graph) -> None:
    assert graph.linked("erpsync", CLOUD) == set()
    assert graph.packages[graph.ours["erpsync"]]["features"] == {"sqs": ["dep:erpsync-sqs"]}
    assert graph.linked("erpsync-sqs", CLOUD)


def test_the_sandbox_shares_no_code_with_what_it_tests(graph: Graph) -> None:
    assert graph.linked("erpsync-sandbox", "erpsync.*") == set()
