"""The stated limits on what is read. docs/formats.md lists them."""

from ncu_mcp.errors import NcuMcpError

MAX_REPORT_BYTES = 4 * 2**30  # also after decompression
MAX_TEXT_BYTES = 2**30  # text is held in memory, unlike a report
MAX_LAUNCHES = 100_000
MAX_TRACED_LAUNCHES = 10_000_000

TAKE_A_PART = "Take a part of it: `ncu --import REPORT -k KERNEL -c 100 -o part.ncu-rep`."


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise NcuMcpError(f"{what} is larger than the limit of {limit / 2**30:g} GiB.", TAKE_A_PART)


def check_launch_count(count: int) -> None:
    if count > MAX_LAUNCHES:
        raise NcuMcpError(
            f"This file holds more than the limit of {MAX_LAUNCHES:,} launches.", TAKE_A_PART
        )


def check_traced_launches(count: int) -> None:
    if count > MAX_TRACED_LAUNCHES:
        raise NcuMcpError(
            f"This trace holds more than the limit of {MAX_TRACED_LAUNCHES:,} launches or copies.",
            "Trace a shorter part of the run, with `trace_s` or nsys's --duration.",
        )
