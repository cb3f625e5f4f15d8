"""The configuration's JSON Schema, judged by an independent validator and held against `erpsync check`.

Both come from the same settings structs, but a type's schema and its reading can still disagree. The reader's keys,
choices and ranges are taken from the help that it gives for wrong ones.
"""

import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import jsonschema_rs
import pytest
import yaml
from support.program import PROGRAM

Place = tuple[str | int, ...]

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads(subprocess.check_output([PROGRAM, "schema"]))
VALIDATOR = jsonschema_rs.Draft7Validator(SCHEMA)
# Like no key or choice, so that the reader lists them all and suggests none.
STRANGE = "zzzzzzzzzz"


def load(text: str) -> Any:
    """Dates stay text, as in YAML 1.2."""
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


EVERY_KEY = load(Path(__file__).with_name("every_key.yaml").read_text())


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    yield place, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield from walk(child, (*place, step))


def varied(place: Place, value: Any) -> Any:
    configuration = json.loads(json.dumps(EVERY_KEY))
    reduce(getitem, place[:-1], configuration)[place[-1]] = value
    return configuration


def broken_rules(configuration: Any, keyword: str) -> list[Any]:
    """The parts of the schema whose `keyword` the configuration breaks."""
    paths = [error.schema_path for error in VALIDATOR.iter_errors(configuration)]
    return [reduce(getitem, path[:-1], SCHEMA) for path in paths if path[-1] == keyword]


class Reader:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "erpsync.yaml"
        (folder / "ca.pem").write_text("-----BEGIN CERTIFICATE-----\n")

    def problems(self, configuration: Any) -> list[tuple[str, str]]:
        return self.problems_in(json.dumps(configuration, indent=1))

    def problems_in(self, text: str) -> list[tuple[str, str]]:
        self.file.write_text(text)
        ended = subprocess.run([PROGRAM, "check", self.file, "--json"], capture_output=True, check=False)
        assert ended.returncode in (0, 2), ended.stderr
        return [(it["message"], it["mend"]) for it in json.loads(ended.stdout).get("problems", [])]

    def offered(self, configuration: Any, complaint: str) -> set[str]:
        hints = [hint for message, hint in self.problems(configuration) if complaint in message]
        return {name for hint in hints if hint.startswith("use ") for name in re.findall("`(.+?)`", hint)}

    def keys(self, place: Place, section: dict[str, Any]) -> set[str]:
        """Empty where the keys are the user's own."""
        known = self.offered(varied((*place, STRANGE), "x"), "is not a key of")
        if place[:-1] != ("connections",):
            return known
        refusals = self.problems(varied(place, dict.fromkeys(known, "x") | section))
        return {
            key
            for key in known
            if not any(message.endswith(f" connection takes no `{key}`") for message, _ in refusals)
        }


@pytest.fixture
def reader(tmp_path: Path) -> Reader:
    reader = Reader(tmp_path)
    assert reader.problems(EVERY_KEY) == []
    assert VALIDATOR.is_valid(EVERY_KEY)
    return reader


def test_it_is_a_schema_in_which_every_key_is_described() -> None:
    jsonschema_rs.meta.validate(SCHEMA)
    for place, rule in walk(SCHEMA):
        if place[-2:-1] == ("properties",) and "if" not in place and rule is not True:
            named = SCHEMA["definitions"][rule["$ref"].split("/")[-1]] if "$ref" in rule else rule
            assert named.get("description"), place


def test_examples_and_what_init_writes_are_valid(tmp_path: Path) -> None:
    subprocess.run([PROGRAM, "init", "start.yaml"], cwd=tmp_path, check=True)
    subprocess.run([PROGRAM, "init", "--from", ROOT / "tests/e2e/init/awkward.xml"], cwd=tmp_path, check=True)
    texts = [(file.name, file.read_text()) for file in [*ROOT.glob("examples/*.yaml"), *tmp_path.glob("*.yaml")]]
    assert {"catalog.yaml", "erpsync.yaml", "start.yaml"} <= {name for name, _ in texts}
    for name, text in texts:
        assert [str(error) for error in VALIDATOR.iter_errors(load(text))] == [], name


def test_schema_and_reader_know_the_same_keys_at_each_place(reader: Reader) -> None:
    # One rule serves places whose keys differ by a connection's type, as those of a target do.
    known: dict[int, set[str]] = defaultdict(set)
    for place, section in walk(EVERY_KEY):
        if isinstance(section, dict) and place not in [("connections",), ("routes",)]:
            keys, rules = (
                reader.keys(place, section),
                broken_rules(varied((*place, STRANGE), "x"), "additionalProperties"),
            )
            assert len(rules) == (1 if keys else 0), f"only one of the two refuses a misspelt key at {place}"
            for rule in rules:
                known[id(rule)] |= keys
    for place, rule in walk(SCHEMA):
        if isinstance(rule, dict) and rule.get("additionalProperties") is False:
            assert set(rule["properties"]) == known[id(rule)], f"at {place}; does every_key.yaml have such a place?"


def test_schema_and_reader_refuse_the_same_types_choices_and_numbers(reader: Reader) -> None:
    for place, value in list(walk(EVERY_KEY))[1:]:
        is_in_mapping = bool({"map", "body", "set"} & set(place)) or "stores" in place[:-2]
        assert VALIDATOR.is_valid(varied(place, [[STRANGE]])) == (is_in_mapping and place[-1] != "set"), place
        if isinstance(value, dict | list):
            continue
        worded = varied(place, STRANGE)
        problems = reader.problems(worded)
        assert problems or VALIDATOR.is_valid(worded), f"only the schema refuses text at {place}"
        for message, hint in problems:
            if span := re.match(r"write one from (-?\d+) to (\d+)", hint):
                low, high = int(span[1]), int(span[2])
                verdicts = [VALIDATOR.is_valid(varied(place, it)) for it in (low - 1, low, high, high + 1)]
                assert verdicts == [False, True, True, False], f"{place}: {hint}"
            if re.search("expected a (whole number|duration|percentage)|one of the choices", message):
                # A fixed operation stands where a pointer may.
                assert not VALIDATOR.is_valid(worded) or place[-1] == "operation", f"{place}: {message}"
        for rule in broken_rules(worded, "enum"):
            if "on_delete" not in place:
                assert set(rule["enum"]) == reader.offered(worded, "one of the choices"), place
