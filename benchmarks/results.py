"""The scoreboard's results: one small JSON file for each kind of device and each family, which a run replaces."""

import datetime
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness import CORES, Row

FOLDER = Path(__file__).parent / "results"


@dataclass
class Result:
    """One run of one family."""

    device: str
    driver: str
    copy_bandwidth: float
    cores: int = CORES
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())
    is_complete: bool = False
    rows: list[Row] = field(default_factory=list)

    def save(self, folder: Path, kind: str, family: str) -> None:
        """By way of another name, since the run may be stopped at any moment."""
        path = folder / kind / f"{family}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)


def read(kind: str, families: Iterable[str]) -> dict[str, Result]:
    """Those of the families that have been run on this kind of device."""
    found = {}
    for family in families:
        if (path := FOLDER / kind / f"{family}.json").exists():
            fields = json.loads(path.read_text(encoding="utf-8"))
            found[family] = Result(**fields | {"rows": [Row(**row) for row in fields["rows"]]})
    return found
