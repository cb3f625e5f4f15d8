"""Tries each stated limit from both sides, and prints a Markdown table. `infra/try-limits` starts this."""

import importlib
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from trial import LIMITS, Broken, Limit, Refused, Trial

SUBJECTS = ["of_configuration", "of_expressions", "of_rows", "of_requests"]
# A refusal must not cost much more than reading the input.
REFUSAL_SECONDS = 30


def attempt(program: str, limit: Limit, size: int) -> tuple[str, str | None]:
    """Gives the cells of the table, and what is wrong."""
    is_above, wrong = size == limit.above, None
    with TemporaryDirectory(prefix="erpsync-limits-") as folder:
        trial = Trial(program, Path(folder))
        try:
            limit.attempt(trial, size)
            wrong = "it is taken" if is_above else None
        except Refused as refusal:
            if not is_above or limit.saying not in str(refusal):
                wrong = f"it is refused with: {str(refusal):.600}"
            elif trial.seconds > REFUSAL_SECONDS:
                wrong = "it is refused slowly"
        except (Broken, OSError) as error:
            wrong = str(error)
    if trial.peak_mib > limit.mib:
        wrong = f"it takes more than {limit.mib} MiB"
    figures = f"{size:,} | {trial.peak_mib:.0f} | {trial.seconds:.1f}"
    return figures, wrong and f"{limit.name}, at {size:,}: {wrong}"


def main() -> None:
    program, *words = sys.argv[1:]
    for subject in SUBJECTS:
        importlib.import_module(subject)
    chosen = [limit for limit in LIMITS if not words or any(word in limit.name for word in words)]
    if not chosen:
        sys.exit(f"try-limits: no limit's name holds {' or '.join(words)}")
    print("| Limit | Works at | MiB | s | Refused at | MiB | s |\n|---|--:|--:|--:|--:|--:|--:|")
    faults = []
    for limit in chosen:
        sides = [attempt(str(Path(program).resolve()), limit, size) for size in (limit.below, limit.above)]
        faults += [wrong for _, wrong in sides if wrong]
        print(f"| {limit.name} |", *(f"{'FAILED: ' * bool(wrong)}{cells} |" for cells, wrong in sides), flush=True)
    if faults:
        sys.exit("\n".join(["", *faults]))


if __name__ == "__main__":
    main()
