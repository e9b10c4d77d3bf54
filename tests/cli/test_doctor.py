"""`anysize doctor`, on this machine and on made-up broken ones."""

import shutil
import sys

import pytest

import anysize as az
from anysize.diagnostics import doctor, findings, icd, trials
from anysize.runtime.setup import missing_runtime_advice

linux = pytest.mark.skipif(sys.platform != "linux", reason="ICD files are Linux's")

GPU = {"id": "0:0", "name": "GPU [x]", "platform": "Maker", "driver": "1"}


def test_healthy_machine(anysize):
    outcome = anysize("doctor")
    assert outcome.status == 0
    assert outcome.out.count("runs a kernel") == len(az.devices())
    assert outcome.out.count(f"answers: {', '.join(trials.TRIALS)}.") == len(az.devices())


def test_a_crash_in_one_op_is_told_from_the_others(anysize, monkeypatch):
    def ask(verb, *arguments):
        if "sum" in arguments:
            findings.run_python("-c", "import os; os._exit(134)")
        return {"list": [GPU], "default": GPU}.get(verb) or dict.fromkeys(arguments[1:], "")

    monkeypatch.setattr(doctor, "_ask", ask)
    outcome = anysize("doctor")
    assert outcome.status == 1
    assert "sum fails: the process crashed" in outcome.out and "median_filter, cumsum" in outcome.out


def test_a_wrong_answer_is_found(monkeypatch, hardware):
    monkeypatch.setitem(trials.TRIALS, "sum", lambda: 1 + (az.device() == hardware))
    assert "not the interpreter's" in trials.problem_with("sum", hardware)


def test_bad_setting(anysize, monkeypatch):
    monkeypatch.setattr(trials, "TRIALS", {})
    monkeypatch.setenv("ANYSIZE_DEVICE", "abacus")
    outcome = anysize("doctor")
    assert outcome.status == 1
    assert "abacus" in outcome.out
    assert "Traceback" not in outcome.out


@linux
def test_no_linker(anysize, monkeypatch, tmp_path):
    if not any(device.driver.startswith("3.") and "Portable" in device.platform for device in az.devices()):
        pytest.skip("only the PoCL wheel needs a linker")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not shutil.which("ld")
    outcome = anysize("doctor")
    assert outcome.status == 1
    assert "binutils" in outcome.out


def test_no_driver(anysize, monkeypatch):
    monkeypatch.setattr(doctor, "_ask", lambda *question: [])
    outcome = anysize("doctor")
    assert outcome.status == 1
    assert missing_runtime_advice().splitlines()[0] in outcome.out


@pytest.mark.parametrize(
    ("driver", "symptom"),
    [("import os; os._exit(134)", "crashed"), ("import time; time.sleep(60)", "no answer in 1 s")],
)
def test_driver_that_crashes_or_hangs(anysize, monkeypatch, driver, symptom):
    answers = {"list": [GPU], "default": GPU}
    monkeypatch.setattr(findings, "TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(
        doctor, "_ask", lambda verb, *_: answers.get(verb) or findings.run_python("-c", driver)
    )
    outcome = anysize("doctor")
    assert outcome.status == 1
    assert "GPU [x] (Maker, driver 1) cannot run a kernel" in outcome.out
    assert symptom in outcome.out


@linux
def test_signal_is_named():
    with pytest.raises(findings.ChildFailed, match="Killed"):
        findings.run_python("-c", "import signal; signal.raise_signal(signal.SIGKILL)")


@pytest.fixture
def vendors(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.setattr(icd, "_NVIDIA_SIGNS", ())
    return tmp_path / "vendors"


@pytest.mark.parametrize(("platforms", "level"), [([], "warning"), (["Portable Computing Language"], "note")])
def test_no_vendors_folder(vendors, platforms, level):
    (finding,) = icd.check_icd_files(platforms)
    assert finding.level == level
    assert f"{vendors} does not exist" in finding.text


@linux
def test_icd_files(vendors):
    vendors.mkdir()
    for name, library in {"blank": "", "gone": "libgone.so.1\n", "loads": "libm.so.6\n"}.items():
        (vendors / f"{name}.icd").write_text(library)
    blank, gone, loads = icd.check_icd_files([])
    assert (blank.level, gone.level, loads.level) == ("warning", "warning", "ok")
    assert "gone.icd names libgone.so.1, which does not load" in gone.text


@linux
@pytest.mark.parametrize(
    ("library", "has_file", "cure"),
    [
        ("libm.so.6", False, "nvidia.icd"),
        ("libm.so.6", True, "CUDA_VISIBLE_DEVICES"),
        ("libgone.so.1", False, "NVIDIA_DRIVER_CAPABILITIES"),
    ],
)
def test_nvidia_gpu_that_is_not_used(vendors, monkeypatch, library, has_file, cure):
    vendors.mkdir()
    if has_file:
        (vendors / "nvidia.icd").write_text(library)
    monkeypatch.setattr(icd, "_NVIDIA_SIGNS", (vendors,))
    monkeypatch.setattr(icd, "_NVIDIA_LIBRARY", library)
    assert cure in list(icd.check_icd_files([]))[-1].cure
    assert "warning" not in [finding.level for finding in icd.check_icd_files(["NVIDIA CUDA"])]
