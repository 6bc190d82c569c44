"""CUDA devices, through CuPy, which is imported only when a device is asked for."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

CPU = "cpu"
_NAME = re.compile(r"cuda(?::(\d+))?")
# A device runs one call at a time anyway, and so holds the tiles of one thread only.
_IN_USE = threading.RLock()


class DeviceMemoryError(MemoryError):
    """Its message names the cause and the cure."""


def check_device(device: Any) -> str:
    """The name of a device that can be used."""
    if why := _why_unusable(device):
        raise ValueError(f"device={device!r} {why}, or choose 'cpu'.")
    return str(device)


def device_or_cpu(device: Any) -> str:
    """For predictions, which are the same on both."""
    return CPU if _why_unusable(device) else str(device)


def _why_unusable(device: Any) -> str | None:
    if isinstance(device, str) and device == CPU:
        return None
    if not (isinstance(device, str) and _NAME.fullmatch(device)):
        return "is not the name of a GPU. Use 'cuda' or a name like 'cuda:1'"
    try:
        count = import_module("cupy").cuda.runtime.getDeviceCount()
    except ImportError as error:
        return f'needs CuPy ({error}). Install it with pip install "marginfit[cuda]"'
    except RuntimeError as error:
        return f"needs an NVIDIA GPU, and none was found ({error}). Check it with nvidia-smi"
    if _number(device) >= count:
        return f"does not exist: this machine has {count}, counted from cuda:0. Name one of those"
    return None


def _number(device: str) -> int:
    return int(device.partition(":")[2] or 0)


@contextmanager
def running_on(device: str) -> Iterator[Any]:
    """CuPy, with the device made current for this thread."""
    cupy = import_module("cupy")
    with _IN_USE, cupy.cuda.Device(_number(device)):
        try:
            yield cupy
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise DeviceMemoryError(
                f"The GPU {device!r} has too little free memory for these rows ({error}). "
                "Stop other programs that use it, give fewer rows, or choose device='cpu'."
            ) from error


def shortens_float32_products() -> bool:
    """Whether CuPy was told to multiply matrices in TF32, which keeps 10 of the 23 bits."""
    return os.environ.get("CUPY_TF32", "0") != "0"


def to_host(values: Any) -> Any:
    """A NumPy copy of an array that is on a GPU. Anything else is left as it is."""
    if not hasattr(values, "__cuda_array_interface__"):
        return values
    return import_module("cupy").asnumpy(values)
