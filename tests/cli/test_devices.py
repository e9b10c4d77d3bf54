"""`anysize devices`."""

import json

import anysize as az
from anysize.runtime.setup import missing_runtime_advice


def test_table_has_a_line_for_each_device(anysize):
    lines = anysize("devices").out.splitlines()[2:]
    for line, device in zip(lines, az.devices(), strict=True):
        assert line.startswith(device.id)
        assert device.name in line


def test_json_ids_select_their_devices(anysize):
    listed = json.loads(anysize("devices", "--json").out)
    assert listed
    for entry in listed:
        device = az.device(entry["id"])
        assert entry == {field: getattr(device, field) for field in entry}


def test_no_device_says_what_to_install(anysize, monkeypatch):
    monkeypatch.setattr(az, "devices", list)
    outcome = anysize("devices", "--json")
    assert json.loads(outcome.out) == []
    assert missing_runtime_advice() in outcome.error
