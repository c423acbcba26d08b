"""Whether an `ncu` can work with this machine's driver and GPUs, and which one to use."""

from collections.abc import Iterable, Iterator

from ncu_mcp.capture.machine.probe import FIRST_DRIVERS, Gpu, Machine
from ncu_mcp.nsight.ncu import INSTALL_REMEDY, Ncu
from ncu_mcp.results.environment import Problem
from ncu_mcp.safe_text.quoting import code

OLDEST_SUPPORTED = "2023.2"

# The first ncu that needs each major version of CUDA, newest first.
_FIRST_NCU = {13: "2025.3", 12: "2022.4", 11: ""}
_VOLTA = 7.0
# A chip of each compute capability, as `ncu --list-chips` names it.
_CHIPS = {
    "7.0": "gv100",
    "7.2": "gv11b",
    "7.5": "tu102",
    "8.0": "ga100",
    "8.6": "ga102",
    "8.7": "ga10b",
    "8.9": "ad102",
    "9.0": "gh100",
    "10.0": "gb100",
    "10.3": "gb110",
    "11.0": "gb10b",
    "12.0": "gb202",
    "12.1": "gb20b",
}


def choose(installed: Iterable[Ncu], machine: Machine) -> Ncu | None:
    """The first that fits; else the first that fits some of the GPUs; else the first."""
    passed_over = []
    for ncu in installed:
        if not any(misfits(ncu, machine)):
            return ncu
        passed_over.append(ncu)
    return min(passed_over, key=lambda ncu: not can_work(ncu, machine), default=None)


def can_work(ncu: Ncu, machine: Machine) -> bool:
    return not any(problem.blocks_capture for problem in misfits(ncu, machine))


def misfits(ncu: Ncu, machine: Machine) -> Iterator[Problem]:
    if ncu.version < OLDEST_SUPPORTED:
        yield Problem(
            id="old-ncu",
            problem=f"ncu {ncu.version} is older than {OLDEST_SUPPORTED}, and may refuse some "
            "of the options that a capture uses.",
            remedy=INSTALL_REMEDY,
            blocks_capture="--config-file" not in ncu.options,  # every capture passes it
        )
    needed = next(cuda for cuda, first in _FIRST_NCU.items() if ncu.version >= first)
    if machine.cuda and machine.cuda < needed:
        yield Problem(
            id="driver-too-old",
            problem=f"ncu {ncu.version} needs a CUDA {needed} driver ({FIRST_DRIVERS[needed]} or "
            f"later), and driver {code(machine.driver)} runs CUDA {machine.cuda}.",
            remedy=_driver_remedy(machine.cuda),
            blocks_capture=True,
        )
    if unsupported := [gpu for gpu in machine.visible if _lacks_chip(ncu, gpu)]:
        names = ", ".join(map(code, dict.fromkeys(gpu.name for gpu in unsupported)))
        yield Problem(
            id="unsupported-gpu",
            problem=f"ncu {ncu.version} can't profile {names}.",
            remedy=_gpu_remedy(float(unsupported[0].capability or 0)),
            blocks_capture=len(unsupported) == len(machine.visible),
        )


def is_checked(ncu: Ncu, gpu: Gpu) -> bool:
    """Whether it is known if this `ncu` supports the GPU."""
    return gpu.capability in _CHIPS and bool(ncu.chips)


def _lacks_chip(ncu: Ncu, gpu: Gpu) -> bool:
    if gpu.capability is None:
        return False
    is_too_old = float(gpu.capability) < _VOLTA
    return is_too_old or (is_checked(ncu, gpu) and _CHIPS[gpu.capability] not in ncu.chips)


def _driver_remedy(cuda: int) -> str:
    if cuda < 12:
        return (
            f"Update the driver: to {FIRST_DRIVERS[12]} or later for ncu {OLDEST_SUPPORTED} to "
            f"2025.2, or to {FIRST_DRIVERS[13]} or later for a newer ncu."
        )
    return f"Install an ncu from {OLDEST_SUPPORTED} to 2025.2 (CUDA 12), or update the driver."


def _gpu_remedy(capability: float) -> str:
    if capability < _VOLTA:
        return "Nsight Compute has dropped Pascal and older GPUs: capture on a newer GPU."
    if capability < 7.5:
        return f"Volta needs an ncu from {OLDEST_SUPPORTED} to 2025.2 (CUDA 12)."
    return "Install a newer Nsight Compute."
