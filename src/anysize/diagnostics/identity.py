"""How a diagnostic names the device that it is about."""

from anysize.runtime.devices import Device


def identity(device: Device) -> dict[str, str]:
    return {"id": device.id, "name": device.name, "platform": device.platform, "driver": device.driver}


def title(device: Device) -> str:
    return f"{device.id} {device.name} ({device.platform}, driver {device.driver})"
