"""The scoreboard's results: one small JSON file for each device, into which each run merges its families."""

import dataclasses
import datetime
import json
import re
from pathlib import Path
from typing import Any

from harness import CORES, Row

from anysize.runtime.devices import Device

FOLDER = Path(__file__).parent / "results"
VERSION = 1


def keep(folder: Path, device: Device, family: str, bandwidth: float, rows: list[Row]) -> None:
    """A file in another folder starts from the one in `FOLDER`, so that it can replace that one."""
    name = re.sub(r"[^a-z0-9]+", "-", f"{device.name} {device.driver}".lower()).strip("-") + ".json"
    earlier = next((path for path in (folder / name, FOLDER / name) if path.exists()), None)
    families = _read(earlier)["families"] if earlier else {}
    families[family] = {
        "date": datetime.date.today().isoformat(),
        "copy_bandwidth": bandwidth,
        "rows": [dataclasses.asdict(row) for row in rows],
    }
    machine = {"kind": device.kind, "device": device.name, "driver": device.driver, "cores": CORES}
    text = json.dumps({"version": VERSION, **machine, "families": families}, indent=1, ensure_ascii=False)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text + "\n", encoding="utf-8")


def read_all() -> dict[str, dict[str, Any]]:
    """By each file's stem, CPUs first."""
    machines = {path.stem: _read(path) for path in sorted(FOLDER.glob("*.json"))}
    return dict(sorted(machines.items(), key=lambda item: item[1]["kind"] != "cpu"))


def _read(path: Path) -> dict[str, Any]:
    machine = json.loads(path.read_text(encoding="utf-8"))
    if machine["version"] != VERSION:
        raise SystemExit(f"{path} has format {machine['version']}, not {VERSION}. Delete it, and run again.")
    return machine
