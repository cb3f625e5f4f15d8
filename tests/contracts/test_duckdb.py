"""DuckDB reads what `erpsync rows` writes, from an OData service that declares its types."""

import json
import os
import pty
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import duckdb
import pytest
from support.program import PATIENCE_SECONDS, PROGRAM

METADATA = """\
<edmx:Edmx Version="4.0" xmlns:edmx="http://docs.oasis-open.org/odata/ns/edmx"><edmx:DataServices>
<Schema Namespace="Books" xmlns="http://docs.oasis-open.org/odata/ns/edm">
<EntityType Name="Line"><Key><PropertyRef Name="No"/></Key><Property Name="No" Type="Edm.Int32"/>{}</EntityType>
<EntityContainer Name="Service"><EntitySet Name="Lines" EntityType="Books.Line"/></EntityContainer>
</Schema></edmx:DataServices></edmx:Edmx>"""
CONFIGURATION = """\
version: 1
connections:
  erp: {{type: odata, url: "http://127.0.0.1:{}/odata", timezone: Europe/Amsterdam}}
routes:
  lines:
    source: {{connection: erp, entity: Lines, key: "No"}}
"""


@dataclass
class Column:
    """Two values as the source writes them, and the type and the texts that DuckDB makes of them."""

    declared: str | None
    written: tuple[str, str]
    type: str
    read: tuple[str | None, str | None]
    warns: bool = False


UUID = "01234567-89ab-cdef-0123-456789abcdef"
NINES = "9" * 38
COLUMNS = {
    "Amount": Column(
        "Edm.Decimal", ("12345678901234567.89", '"-0.01"'), "DECIMAL(38,6)", ("12345678901234567.890000", "-0.010000")
    ),
    "Rate": Column("Edm.Double", ("0.1", "2E-7"), "DECIMAL(38,12)", ("0.100000000000", "0.000000200000")),
    "Widest": Column("Edm.Decimal", (NINES, f"-{NINES}"), "DECIMAL(38,0)", (NINES, f"-{NINES}")),
    "Count": Column("Edm.Int64", ('"9007199254740993"', "null"), "BIGINT", ("9007199254740993", None)),
    "Open": Column("Edm.Boolean", ("true", "false"), "BOOLEAN", ("true", "false")),
    "Guid": Column("Edm.Guid", (f'"{UUID.upper()}"', "null"), "UUID", (UUID, None)),
    "Day": Column("Edm.Date", ('"0001-01-01"', '"9999-12-31"'), "DATE", ("0001-01-01", "9999-12-31")),
    "Clock": Column("Edm.TimeOfDay", ('"13:20:00.5"', "null"), "TIME", ("13:20:00.5", None)),
    "Moment": Column(
        "Edm.DateTimeOffset",
        ('"2031-05-06T14:00:00"', '"9999-12-31T23:59:59Z"'),
        "TIMESTAMP WITH TIME ZONE",
        ("2031-05-06 12:00:00+00", "9999-12-31 23:59:59+00"),
    ),
    "Wall": Column(None, ('"/Date(-1500)/"', "null"), "TIMESTAMP", ("1969-12-31 23:59:58.5", None)),
    "Ticks": Column(
        "Edm.DateTime", ('"2031-05-06T14:00:00.1234567"', "null"), "TIMESTAMP_NS", ("2031-05-06 14:00:00.1234567", None)
    ),
    "Tags": Column("Collection(Edm.Decimal)", ("[1.10]", "[]"), "JSON", ("[1.10]", "[]")),
    "Text": Column("Edm.String", ('"=Zo\\u00eb\\u0000\\u001b"', '""'), "VARCHAR", ("=Zoë\0\x1b", "")),
    "Unused": Column("Edm.Date", ("null", "null"), "DATE", (None, None)),
    '"; drop table x': Column(None, ("1", "null"), "DECIMAL(38,6)", ("1.000000", None)),
    "Halves": Column("Edm.Int32", ("1", "1.5"), "DECIMAL(38,6)", ("1.000000", "1.500000"), warns=True),
    "Ratio": Column("Edm.Double", ("0.1", '"-INF"'), "DOUBLE", ("0.1", "-inf"), warns=True),
    "Long": Column(
        "Edm.Double", ("12345678901234567.89", '"NaN"'), "VARCHAR", ("12345678901234567.89", "NaN"), warns=True
    ),
    "Due": Column("Edm.Date", ('"2031-05-06"', '"soon"'), "VARCHAR", ("2031-05-06", "soon"), warns=True),
    "Span": Column(
        "Edm.DateTimeOffset",
        ('"0001-01-01T00:00:00Z"', '"2031-05-06T14:00:00.1234567Z"'),
        "VARCHAR",
        ("0001-01-01T00:00:00Z", "2031-05-06T14:00:00.1234567Z"),
        warns=True,
    ),
    "Cut": Column("Edm.String", ('"a"', '"\\ud83d"'), "VARCHAR", ("a", '"\\ud83d"'), warns=True),
    "CutInside": Column(None, ("[]", '["\\ud83d"]'), "VARCHAR", ("[]", '["\\ud83d"]'), warns=True),
}


def line(index: int) -> str:
    fields = [f"{json.dumps(name)}:{column.written[index]}" for name, column in COLUMNS.items()]
    return f'{{"No":{index + 1},{",".join(fields)}}}'


class Service(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if "metadata" in self.path:
            declared = [
                f'<Property Name="{name}" Type="{it.declared}"/>' for name, it in COLUMNS.items() if it.declared
            ]
            kind, body = "application/xml", METADATA.format("".join(declared))
        else:
            query = dict(parse_qsl(urlsplit(self.path).query))
            after = int(query.get("$filter", "0").strip("()").split()[-1])
            rows = [line(0), line(1)][after + int(query.get("$skip", 0)) :]
            kind, body = "application/json", f'{{"value":[{",".join(rows)}]}}'
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("OData-Version", "4.0")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def erpsync(folder: Path, *arguments: str, stdout: int = subprocess.PIPE) -> subprocess.CompletedProcess[bytes]:
    call = [str(PROGRAM), *arguments]
    return subprocess.run(call, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, timeout=PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has a version of the route `lines`."""
    folder = tmp_path_factory.mktemp("export")
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        (folder / "erpsync.yaml").write_text(CONFIGURATION.format(server.server_port))
        steps = [erpsync(folder, "apply", "--activate"), erpsync(folder, "run", "lines")]
        server.shutdown()
    assert [step.returncode for step in steps] == [0, 0], steps
    return folder


@pytest.fixture
def database() -> Iterator[Any]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("set TimeZone = 'UTC'")
        yield database


def test_the_sum_of_a_parquet_export_is_exact(folder: Path, database: Any) -> None:
    file = folder / "printed.parquet"
    file.write_bytes(erpsync(folder, "rows", "lines", "--format", "parquet").stdout)
    sums = database.execute("select sum(Amount), sum(Rate) from read_parquet(?)", [str(file)]).fetchall()
    assert sums == [(Decimal("12345678901234567.88"), Decimal("0.1000002"))]
    footer = database.execute("select decode(key), decode(value) from parquet_kv_metadata(?)", [str(file)]).fetchall()
    assert dict(footer) == {"erpsync.route": "lines", "erpsync.versions": '{"default":1}'}


def test_each_column_has_its_type_and_its_values_or_a_warning(folder: Path, database: Any) -> None:
    warnings = json.loads(erpsync(folder, "rows", "lines", "--output", "lines.parquet", "--json").stdout)["warnings"]
    lines = database.read_parquet(str(folder / "lines.parquet"))
    texts = zip(*lines.select("columns(*)::varchar").fetchall(), strict=True)
    found = {name: (str(kind), read) for name, kind, read in zip(lines.columns, lines.types, texts, strict=True)}
    assert found == {"No": ("BIGINT", ("1", "2"))} | {name: (it.type, it.read) for name, it in COLUMNS.items()}
    assert [warning.split("`")[1] for warning in warnings] == [name for name, it in COLUMNS.items() if it.warns]
    assert all("key `2`" in warning for warning in warnings), warnings


def test_csv_gives_the_exact_sum_and_tells_null_from_empty_text(folder: Path, database: Any) -> None:
    assert erpsync(folder, "rows", "lines", "--output", "lines.csv", "--bom").returncode == 0
    lines = "read_csv(?, types = {'Amount': 'decimal(38,2)'}, allow_quoted_nulls = false)"
    found = database.execute(
        f'select sum("No"), sum(Amount), count(Text), count(Guid) from {lines}', [str(folder / "lines.csv")]
    )
    assert found.fetchall() == [(3, Decimal("12345678901234567.88"), 2, 1)]


def test_a_terminal_gets_no_parquet_and_no_control_characters(folder: Path) -> None:
    screen, terminal = pty.openpty()
    try:
        refused = erpsync(folder, "rows", "lines", "--format", "parquet", stdout=terminal)
        assert refused.returncode == 2 and b"--output" in refused.stderr
        assert erpsync(folder, "rows", "lines", "--format", "csv", stdout=terminal).returncode == 0
        shown = b""
        while shown.count(b"\n") < 3:
            shown += os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)
    assert shown.startswith(b"No,Amount,") and "'=Zoë  ,".encode() in shown
