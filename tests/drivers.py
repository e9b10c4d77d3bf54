"""What the tests may expect of the driver that they run on."""


def is_pocl(device):
    return device.platform.startswith("Portable")


def is_intel(device):
    return device.platform.startswith("Intel") and device.kind == "cpu"


def is_vectorised(device):
    """Whether its kernels get vector code of anysize's own."""
    return (is_pocl(device) or is_intel(device)) and not device.staged
