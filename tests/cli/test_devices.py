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


def test_verbose_adds_limits_extensions_and_formats(anysize):
    listed = {entry["id"]: entry for entry in json.loads(anysize("devices", "--verbose", "--json").out)}
    device = az.device("cpu")
    entry, reported = listed[device.id], device._hardware.device
    assert entry["limits"]["local_mem_size"] == reported.local_mem_size
    assert entry["image_limits"]["3d"]["depth"] == reported.image3d_max_depth
    assert entry["extensions"] == sorted(reported.extensions.split())
    assert "RGBA/unorm_int8" in entry["image_formats"]["2d"]["read_only"]  # which every driver must have
    text = anysize("devices", "--verbose").out
    assert all(word in text for word in (*entry["extensions"], *entry["limits"], "unorm_int8"))


def test_verbose_without_images(anysize, monkeypatch):
    monkeypatch.setenv("ANYSIZE_LIMITS", "images=0")
    assert "Image formats" not in anysize("devices", "--verbose").out
