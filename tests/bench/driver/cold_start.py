"""The Lambda functions' sizes and cold starts, for which there is no target."""

import os
import subprocess
from pathlib import Path

from measure import expect
from programs import HERE
from report import Target


def cold_start() -> list[Target]:
    root = HERE.parents[2]
    environment = {**os.environ, "ERPSYNC_TEST_FUNCTIONS": str(Path(os.environ["BENCH_ERPSYNC"]).parent)}
    command = ["infra/test-aws", "start", "--capture=no", "--quiet"]
    expect("the exit status of infra/test-aws", subprocess.call(command, cwd=root, env=environment), 0)
    return []
