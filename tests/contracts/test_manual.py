"""The manual's configurations pass `erpsync check` and the schema, and its links lead somewhere."""

import re
import textwrap
from pathlib import Path
from typing import Any

import pytest
import yaml

from .test_schema import ROOT, VALIDATOR, Reader, load

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# A block in any other language fails, so that no configuration hides behind a spelling such as `yml`.
LANGUAGES = {"yaml", "", "text", "sh", "json", "sql", "rust", "python"}

# What a fragment may name without defining it.
NEIGHBOURS = """
version: 1
connections:
  erp: {type: odata, url: "https://erp.example.com/odata", webhook: {scheme: token, secret: "${secrets.HOOK}"}}
  rest: {type: rest, url: "https://rest.example.com"}
  shop: {type: magento, url: "https://shop.example.com", auth: {type: bearer, token: "${secrets.SHOP}"}}
  exact: {type: exact-online, url: "https://start.exactonline.nl", client_id: x, client_secret: "${secrets.EXACT}",
          partitions: [700001]}
  bc: {type: business-central, url: "https://api.businesscentral.dynamics.com/v2.0/t/production/api/v2.0", tenant: t,
       client_id: x, client_secret: "${secrets.BC}", partitions: [11111111-2222-3333-4444-555555555555]}
routes:
  items: &delivered
    source: {connection: erp, entity: Items, key: Code}
    target: {connection: rest, upsert: "PUT /items/${id}", on_delete: keep}
  categories: *delivered
  brands: *delivered
  dutch-orders: {source: {push: true, key: Code}}
  other-orders: {source: {push: true, key: Code}}
"""
SOURCE = "source: {connection: erp, entity: Items, key: Code}"
# By a fragment's first key: what it is part of, with BLOCK at its place.
PLACES = {
    ("connections", "routes"): "BLOCK",
    ("bus",): "connections:\n  BLOCK",
    ("partitions",): "connections:\n  it:\n    type: odata\n    url: https://erp.example.com/${partition}\n    BLOCK",
    ("map", "target", "triggers", "dispatch", "refresh", "keep"): f"routes:\n  it:\n    {SOURCE}\n    BLOCK",
    ("list",): "routes:\n  it:\n    source:\n      connection: rest\n      key: code\n      changed: at\n      BLOCK",
    ("filter",): "routes:\n  it:\n    source:\n      connection: shop\n      entity: orders\n      BLOCK",
    ("lines",): f"routes:\n  it:\n    {SOURCE}\n    map:\n      BLOCK",
}


def whole_file(block: str) -> str:
    """The block stays text, so the reader judges its syntax too."""
    keys = load(block) or {}
    if "version" in keys:
        return block
    if not keys:
        return block + NEIGHBOURS
    first = next(iter(keys))
    places = [place for firsts, place in PLACES.items() if first in firsts]
    if not places and isinstance(keys[first], dict) and "source" in keys[first]:
        places = ["routes:\n  BLOCK"]
    assert places, f"PLACES has no place for a block that begins with `{first}`"
    text = re.sub("( *)BLOCK", lambda found: textwrap.indent(block, found[1]), places[0])
    own: dict[str, Any] = load(text)
    for section in ("connections", "routes"):
        others = {name: it for name, it in load(NEIGHBOURS)[section].items() if name not in own.get(section, {})}
        added = f"{section}:\n" + textwrap.indent(yaml.safe_dump(others), "  ")
        text = f"\n{text}".replace(f"\n{section}:\n", f"\n{added}") if section in own else text + added
    return "version: 1\n" + text


def problems(block: str, folder: Path) -> list[Any]:
    text = whole_file(block)
    return [*Reader(folder).problems_in(text), *(error.message for error in VALIDATOR.iter_errors(load(text)))]


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall("^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[str]:
    found = re.findall(r"\]\(([^)\s]+)\)", re.sub("`[^`\n]*`", "", prose(page)))
    return [link for link in found if "://" not in link]


def name(page: Path) -> str:
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_configuration_is_valid(page: Path, tmp_path: Path) -> None:
    blocks = FENCE.findall(page.read_text())
    assert 2 * len(blocks) == page.read_text().count("```")
    for language, block in blocks:
        assert language in LANGUAGES, block
        if language == "yaml":
            assert problems(textwrap.dedent(block), tmp_path) == [], block
        elif language in ("", "text"):
            assert not re.search("^(version|connections|routes|source|map|target|triggers):", block, re.MULTILINE)


def test_a_wrong_fragment_and_one_without_a_place_fail(tmp_path: Path) -> None:
    assert problems("map: {sku: '${nope(Code)}'}\n", tmp_path)
    assert problems("triggers: [{evry: 5m}]\n", tmp_path)
    with pytest.raises(AssertionError, match="no place"):
        whole_file("trigers: []\n")


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_leads_somewhere(page: Path) -> None:
    def is_broken(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor != "" and anchor not in anchors(target))

    assert list(filter(is_broken, links(page))) == []


def test_the_readme_lists_every_page() -> None:
    assert {name(page) for page in ROOT.glob("docs/*.md")} - set(links(ROOT / "README.md")) == set()
