"""What this machine's driver and GPUs allow. Only reads."""

import csv
import os
import platform
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ncu_mcp.nsight.ncu import query

Permission = Literal["allowed", "admin_only", "unknown"]

# The first driver of each major version of CUDA, newest first.
FIRST_DRIVERS = {13: 580, 12: 525, 11: 450, 10: 0}

_DRIVER_FOLDER = Path("/proc/driver/nvidia")
_OWN_STATUS = Path("/proc/self/status")
_DEVICES = Path("/dev")
_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_WSL_TOOLS = "/usr/lib/wsl/lib"
_CAP_SYS_ADMIN, _CAP_PERFMON = 1 << 21, 1 << 38
_COUNTER_HOLDERS = ("nv-hostengine", "dcgm-exporter", "nsys", "ncu", "ncu-ui")
_FIELDS = ("index", "name", "driver_version", "mig.mode.current", "uuid", "compute_cap")
# For drivers before 510, which don't give a GPU's compute capability.
_CAPABILITY_BY_NAME = {r"V100|TITAN V\b": "7.0", r"\bP(?:100|40?)\b|GTX 10\d0": "6.0"}


class Gpu(Struct, frozen=True):
    index: str
    name: str
    mig: bool
    uuid: str
    capability: str | None  # such as "8.6"


class Machine(Struct, frozen=True, kw_only=True):
    """As a program with some environment sees it."""

    driver: str | None
    cuda: int | None  # the newest major version of CUDA that the driver runs
    gpus: tuple[Gpu, ...]
    visible: tuple[Gpu, ...]
    has_unlisted_gpu: bool  # Jetson, and a minimal container, may have no nvidia-smi
    mig: bool
    order_may_differ: bool  # CUDA numbers unlike GPUs by speed, and nvidia-smi by slot


def probe(env: Mapping[str, str]) -> Machine:
    smi = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_WSL_TOOLS)
    rows = _gpu_rows(smi) if smi else []
    gpus = tuple(map(_gpu, rows))
    from_module = re.search(r"\s(\d+\.\d+(?:\.\d+)?)\s", _read(_DRIVER_FOLDER / "version"))
    driver = rows[0]["driver_version"] if rows else from_module[1] if from_module else None
    entries = visible_devices(env)
    visible = gpus if entries is None else _chosen(gpus, entries)
    has_device = not smi and any(_DEVICES.glob("nvidia[0-9]*"))
    return Machine(
        driver=driver,
        cuda=_cuda_version(smi, driver) if rows else None,
        gpus=gpus,
        visible=visible,
        has_unlisted_gpu=not gpus and (has_device or _JETSON_RELEASE.exists()),
        mig=any(gpu.mig for gpu in visible) or any(e.startswith("MIG-") for e in entries or ()),
        order_may_differ=len({gpu.name for gpu in gpus}) > 1
        and len(visible) < len(gpus)
        and any(entry.isdecimal() for entry in entries or ())
        and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID",
    )


def visible_devices(env: Mapping[str, str]) -> list[str] | None:
    """The entries of CUDA_VISIBLE_DEVICES; None where every GPU is visible."""
    value = env.get("CUDA_VISIBLE_DEVICES")
    return None if value is None else [entry.strip() for entry in value.split(",")]


def counter_permission() -> Permission:
    if _JETSON_RELEASE.exists():
        return "allowed" if os.geteuid() == 0 else "admin_only"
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


def _gpu_rows(smi: str) -> list[dict[str, str]]:
    """One field that an old driver doesn't know fails a whole query, so ask for fewer in turn."""
    for fields in (_FIELDS, _FIELDS[:-1], _FIELDS[:-2]):
        answer = query(smi, f"--query-gpu={','.join(fields)}", "--format=csv,noheader")
        cells = csv.reader(answer.splitlines(), skipinitialspace=True)
        rows = [dict(zip(fields, row, strict=True)) for row in cells if len(row) == len(fields)]
        if rows:
            return rows
    return []


def _gpu(row: dict[str, str]) -> Gpu:
    by_name = (c for model, c in _CAPABILITY_BY_NAME.items() if re.search(model, row["name"]))
    reported = re.fullmatch(r"\d+\.\d+", row.get("compute_cap", ""))
    return Gpu(
        index=row["index"],
        name=row["name"],
        mig=row["mig.mode.current"] == "Enabled",
        uuid=row.get("uuid", ""),
        capability=reported[0] if reported else next(by_name, None),
    )


def _cuda_version(smi: str | None, driver: str | None) -> int | None:
    """With a compatibility package, nvidia-smi shows a newer CUDA than the driver's own."""
    number = re.match(r"\d+", driver or "")
    if not smi or not number:
        return None
    own = next(cuda for cuda, first in FIRST_DRIVERS.items() if int(number[0]) >= first)
    shown = own < max(FIRST_DRIVERS) and re.search(r"CUDA Version: *(\d+)", query(smi))
    return int(shown[1]) if shown else own


def _chosen(gpus: tuple[Gpu, ...], entries: list[str]) -> tuple[Gpu, ...]:
    """As in CUDA, an entry that names no GPU ends the list."""
    chosen: list[Gpu] = []
    for entry in entries:
        named = [gpu for gpu in gpus if _is_named(gpu, entry)]
        if not named:
            break
        chosen += named
    return tuple(dict.fromkeys(chosen))


def _is_named(gpu: Gpu, entry: str) -> bool:
    if entry.startswith("MIG-"):  # an instance's id doesn't say which GPU holds it
        return gpu.mig
    return gpu.uuid.startswith(entry) if entry.startswith("GPU-") else gpu.index == entry


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
