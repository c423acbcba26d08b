"""What this machine's driver and GPUs allow. Only reads."""

import csv
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ncu_mcp.capture.install import query

Permission = Literal["allowed", "admin_only", "unknown"]

_DRIVER_FOLDER = Path("/proc/driver/nvidia")
_OWN_STATUS = Path("/proc/self/status")
_WSL_TOOLS = "/usr/lib/wsl/lib"
_CAP_SYS_ADMIN, _CAP_PERFMON = 1 << 21, 1 << 38
_COUNTER_HOLDERS = ("nv-hostengine", "dcgm-exporter", "nsys", "ncu", "ncu-ui")


@dataclass(frozen=True, slots=True)
class Gpu:
    index: str
    name: str
    driver: str
    mig: bool


def list_gpus() -> list[Gpu]:
    smi = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_WSL_TOOLS)
    if not smi:
        return []
    fields = "--query-gpu=index,name,driver_version,mig.mode.current"
    lines = query(smi, fields, "--format=csv,noheader").splitlines()
    rows = csv.reader(lines, skipinitialspace=True)
    return [Gpu(r[0], r[1], r[2], r[3] == "Enabled") for r in rows if len(r) == 4]


def visible_devices(env: Mapping[str, str]) -> list[str] | None:
    """The entries of CUDA_VISIBLE_DEVICES; None where every GPU is visible."""
    value = env.get("CUDA_VISIBLE_DEVICES")
    return None if value is None else [entry.strip() for entry in value.split(",")]


def uses_mig(gpus: Sequence[Gpu], env: Mapping[str, str]) -> bool:
    visible = visible_devices(env)
    if visible is None:
        return any(gpu.mig for gpu in gpus)
    by_index = any(gpu.mig and gpu.index in visible for gpu in gpus)
    return by_index or any(entry.startswith("MIG-") for entry in visible)


def driver_version(gpus: Sequence[Gpu]) -> str | None:
    """Jetson has a driver and may have no nvidia-smi."""
    from_module = re.search(r"\s(\d+\.\d+(?:\.\d+)?)\s", _read(_DRIVER_FOLDER / "version"))
    return gpus[0].driver if gpus else from_module[1] if from_module else None


def counter_permission() -> Permission:
    return permission_from(_read(_DRIVER_FOLDER / "params"), _read(_OWN_STATUS))


def permission_from(driver_parameters: str, process_status: str) -> Permission:
    """Root is not enough in a container: the driver asks for a capability."""
    restricted = re.search(r"RmProfilingAdminOnly: (\d)", driver_parameters)
    if not restricted:
        return "unknown"
    capabilities = re.search(r"CapEff:\s*([0-9a-f]+)", process_status)
    held = int(capabilities[1], 16) if capabilities else 0
    if restricted[1] == "0" or held & _CAP_SYS_ADMIN:
        return "allowed"
    return "unknown" if held & _CAP_PERFMON else "admin_only"  # only newer drivers accept it


def is_wsl() -> bool:
    return "microsoft" in platform.release().lower() or "WSL_DISTRO_NAME" in os.environ


def counter_holders() -> list[str]:
    """Running programs that are known to take the GPU's counters."""
    import psutil

    running = {process.info["name"] for process in psutil.process_iter(["name"])}
    return [name for name in _COUNTER_HOLDERS if name in running]


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
