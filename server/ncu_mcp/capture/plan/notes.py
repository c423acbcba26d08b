"""What a plan tells its caller: its trade-off, and each choice that was made for them. Pure."""

from collections.abc import Iterator

from ncu_mcp.capture.plan import options
from ncu_mcp.capture.plan.request import Request
from ncu_mcp.nsight.ncu import Ncu
from ncu_mcp.report import launchers
from ncu_mcp.safe_text.quoting import code

_SHELL_SYNTAX = frozenset({"|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&"})


def trade_off(request: Request) -> str:
    if request.measure == "realistic":
        return (
            "This is a realistic capture. Caches are not flushed and clocks are not locked, so "
            "times are close to a normal run's but vary more. The program runs once per pass, and "
            "must launch the same kernels each time."
        )
    if request.clock_control == "none":
        return (
            "Caches are flushed before each pass, so a kernel can't reuse data from the one before "
            "it. Clocks are not locked, so compare cycle counts rather than times."
        )
    return (
        f"Caches are flushed before each pass and clocks are locked to {request.clock_control}. "
        "That makes captures comparable, but times can be longer than in a normal run."
    )


def plan_notes(asked: Request, request: Request, ncu: Ncu | None, mig: bool) -> Iterator[str]:
    if ncu is None:
        yield "No ncu was found here, so this is planned for Nsight Compute 2026.1."
    if request.clock_control == "none" and asked.measure == "stable" and asked.clocks != "none":
        why = "a MIG instance can't lock them" if mig else "NCU_MCP_LOCK_CLOCKS=0 forbids locking"
        yield f"Clocks are free, because {why}."
    yield from _processes(request)
    yield from _filters(asked, request)
    if request.whole_graphs:
        yield "Each CUDA graph is one result, with no per-instruction metrics."
    if request.imports_source:
        yield "Source lines need a build with -lineinfo (not -G). The report will hold the source."
    if request.kill:
        yield "The program is killed once its launches are captured, without a clean shutdown."
    yield from _no_shell(request)


def trace_notes(request: Request, has_nsys: bool) -> Iterator[str]:
    if not has_nsys:
        yield "No working nsys was found here, so this is a command to run elsewhere."
    seconds = request.seconds_to_trace
    then = "asked to end" if request.kill else "left to run on"
    yield f"The trace covers up to {seconds} s (`trace_s`), and then the program is {then}."
    if server := launchers.known_server(request.command):
        yield f"{code(server)} is a server: send it requests while it runs, as nothing here does."
    if request.operators:
        yield "PyTorch's operator ranges slow the host, so a step will look slower than it is."
    yield "nsys's own report holds the whole environment" + (
        ": don't share it."
        if request.keep_trace
        else ", so it is deleted unless you give `keep_trace`."
    )
    yield from _no_shell(request)


def _no_shell(request: Request) -> Iterator[str]:
    if _SHELL_SYNTAX.intersection(request.command):
        yield "No shell is involved: words such as `|` and `>` reach the program as arguments."


def _processes(request: Request) -> Iterator[str]:
    name = launchers.known_launcher(request.command)
    if server := launchers.known_server(request.command):
        yield (
            f"{code(server)} is a server, so its child processes are profiled too"
            + ", and `kill` is on" * bool(request.kill)
            + ". Its first launches load and warm up the model, and nothing here sends it "
            "requests: name a kernel or give `launch_skip`, and send requests while the job runs. "
            "Replay copies the GPU memory that it reserves, so keep that small."
        )
    elif name:
        yield (
            f"{code(name)} is a launcher, so child processes are profiled too "
            "(--target-processes all)."
        )
    if name == "srun":
        yield (
            "That is unlikely to be enough: Slurm starts srun's tasks outside this process tree, "
            "where ncu can't see them. Move srun and its options to `launcher`."
        )
    elif name and name.startswith("mpi"):
        yield (
            "One report covers this node's ranks, and they share the launch count. For a report "
            "per rank, or several nodes, move the launcher and its options to `launcher`."
        )
    if request.launcher and not request.mps_clients:
        yield "Each rank writes its own report; every node must see this ncu and `out_dir`."
    if options.skips_collectives(request):
        yield "NCCL and NVSHMEM kernels are left out, since they hang without `communicator`."
    if request.communicator == "tcp" and not request.communicator_host:
        yield "Across several nodes, set `communicator_host` to one of them."
    if request.mps_clients:
        yield "Under MPS, the counters cover all clients together."


def _filters(asked: Request, request: Request) -> Iterator[str]:
    if request.nvtx_scope != asked.nvtx_scope:
        yield "NVTX ranges span all threads, so that a backward pass's kernels are included."
    is_escaped = any("\\" in text for text in options.nvtx_expressions(request))
    if is_escaped and request.nvtx_kind != "expression":
        yield '`nvtx_range` is taken as one name. For ncu\'s syntax, add nvtx_kind="expression".'
    if request.per_shape:
        yield (
            "`launch_skip` and `launch_count` apply separately to each combination of grid, block "
            "and shared-memory size."
        )
    is_aimed = request.names_kernel or request.nvtx_range or request.profiler_api
    if request.goal != "survey" and not is_aimed and not request.launch_skip:
        yield (
            "With no filter, this captures the program's first launches, which often only set up "
            'data. goal="trace" shows which kernels take the time.'
        )
