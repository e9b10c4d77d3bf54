"""Several devices that share launches, with no piece of hardware among them twice."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from anysize.errors import DeviceError
from anysize.runtime.devices import Device
from anysize.runtime.opencl.drivers import KINDS, Driver, rank


class Team:
    """Two or more devices, in the user's order but with GPUs before CPUs."""

    def __init__(self, devices: tuple[Device, ...]) -> None:
        self.devices = devices
        self.ranked = sorted(
            devices, key=lambda device: (list(KINDS).index(device.kind), rank(device._driver))
        )
        # Each keeps its thread, and with that its queue and its kernel objects.
        self.threads = {device: ThreadPoolExecutor(1, "anysize device") for device in devices}
        plain = [device.name for device in devices]
        self.names = {
            device: name if plain.count(name) == 1 else f"{name} #{plain[: k + 1].count(name)}"
            for k, (device, name) in enumerate(zip(devices, plain, strict=True))
        }

    @staticmethod
    def are_alike(a: Device, b: Device) -> bool:
        """Parts or views of one device, or GPUs of one model: a build for one makes the other's cheap."""
        return (a.kind, a.platform, a.driver, a._driver.name) == (
            b.kind,
            b.platform,
            b.driver,
            b._driver.name,
        )

    def trusts(self, device: Device) -> bool:
        """Whether it is the best GPU among lesser devices, which may help it but must never slow it."""
        best = self.ranked[0]
        is_mixed = not all(self.are_alike(best, other) for other in self.devices)
        return is_mixed and device.kind != "cpu" and self.are_alike(best, device)


def assemble(listed: Iterable[Device]) -> tuple[Device, Team | None]:
    """The first device, and the team if there are others."""
    kept: list[Device] = []
    for device in listed:
        if not any(_is_repeat(device, earlier) for earlier in kept):
            kept.append(device)
    if not kept:
        raise ValueError('the list of devices is empty: name at least one, or "all"')
    if len(kept) == 1:
        return kept[0], None
    if any(device._hardware is None for device in kept):
        raise DeviceError('the interpreter cannot share a launch with a device.\nUse "python" by itself.')
    # The ops shape their work for the first device, and a GPU among CPUs will do most of it.
    kept.sort(key=lambda device: device.kind == "cpu")
    return kept[0], _team(tuple(kept))


# What a team has learnt of its launches outlives the `using` block.
_team = lru_cache(maxsize=32)(Team)


def _is_repeat(device: Device, earlier: Device) -> bool:
    if device == earlier:
        return True
    # Sub-devices, and views with limits of their own, are listed on purpose.
    ours, theirs = device._hardware, earlier._hardware
    if not (ours and theirs) or ours is theirs or ours.parent or theirs.parent:
        return False
    return _is_same_hardware(ours, theirs) and device._lowered == earlier._lowered


def _is_same_hardware(a: Driver, b: Driver) -> bool:
    if "cpu" in (a.kind, b.kind):
        return a.kind == b.kind
    if a.id.partition(":")[0] == b.id.partition(":")[0]:
        return False
    if a.pci_address and b.pci_address:
        return a.pci_address == b.pci_address
    return (a.device.vendor_id, a.model, a.twin) == (b.device.vendor_id, b.model, b.twin)
