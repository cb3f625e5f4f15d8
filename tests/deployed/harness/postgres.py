"""A real PostgreSQL, looked at through `psql`."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from .processes import SERVERS


@dataclass
class Postgres:
    url: str
    programs: str

    def sql(self, statement: str) -> str:
        """A line for each row, with `|` between its values."""
        psql = [f"{self.programs}/psql", "--dbname", self.url, "--no-psqlrc", "--tuples-only", "--no-align"]
        return subprocess.check_output([*psql, "--command", statement], text=True).strip()


@contextmanager
def postgres() -> Iterator[Postgres]:
    # Not pytest's folder, which the server cannot enter where it runs as another user.
    with TemporaryDirectory() as folder:
        command = [str(SERVERS / "postgres"), folder, "-c", "fsync=off"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout
            yield Postgres(**json.loads(server.stdout.readline()))
