"""All that knows a system lies in its folder under shared/systems, so other source does not even name it."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SYSTEMS = ROOT / "shared/systems"
# The two protocols that systems build on, and the suites that all systems share.
SHARED_FOLDERS = {"odata", "rest", "tests"}
# What else a system is called, besides its folder's name.
OTHER_NAMES = {
    "sap_b1": "business one|service layer|/b1s/",
    "business_central": "businesscentral.dynamics",
    "exact_online": "(?-i:Exact's)",
    "magento": "adobe commerce",
}
REGISTRY = "shared/systems/lib.rs"
DEMOS = ("cli/src/commands/demo/", "cli/src/args/demo.rs")
# SQS is also the job queue on AWS, and the programs choose whether they link its SDK.
ALSO_ALLOWED = {"sqs": ("shared/aws/", "functions/", "cli/src/installation.rs")}
# The lines that compile a twin into the sandbox, and stored names, which cannot change.
ALLOWED_LINE = re.compile(r'#\[path = "[./]+systems/\w+/twin/mod.rs"\]\npub mod \w+;|#\[serde\(rename = "\w+"\)\]')

FOLDERS = sorted({it.name for it in SYSTEMS.iterdir() if it.is_dir()} - SHARED_FOLDERS)


@pytest.fixture(scope="module")
def sources() -> dict[str, str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "cli", "functions", "shared"]
    paths = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return {
        path: ALLOWED_LINE.sub("", (ROOT / path).read_text())
        for path in paths
        if path.endswith((".rs", ".html", ".js", ".yaml")) and "/tests/" not in path and (ROOT / path).exists()
    }


@pytest.mark.parametrize("system", FOLDERS)
def test_a_system_is_named_only_in_its_folder_the_registry_and_the_demos(system: str, sources: dict[str, str]) -> None:
    spellings = [system.replace("_", "[ _-]?"), OTHER_NAMES.get(system)]
    name = re.compile("|".join(filter(None, spellings)), re.IGNORECASE)
    naming = {path for path, text in sources.items() if name.search(text)}
    assert REGISTRY in naming, "the registry lacks this folder"
    allowed = (f"shared/systems/{system}/", REGISTRY, *DEMOS, *ALSO_ALLOWED.get(system, ()))
    assert sorted(path for path in naming if not path.startswith(allowed)) == []
