"""The errors of `ncu` that a user can act on, each with its cause and its remedy. Pure."""

import re
from typing import NamedTuple

_LONGEST_MESSAGE = 2000


class KnownError(NamedTuple):
    id: str
    pattern: str  # a few words, since the rest of a message changes between versions
    cause: str  # `{line}` stands for ncu's own words
    remedy: str


PERMISSION_REMEDY = (
    "To let every user of this host read the counters, an administrator "
    "runs `echo 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' | sudo "
    "tee /etc/modprobe.d/ncu-profiling.conf`, then `sudo update-initramfs -u` (on Red Hat, `sudo "
    "dracut -f`), and reboots. On Jetson, ncu must always run with sudo. In a container, root is "
    "not enough: whoever starts it must add --cap-add=SYS_ADMIN. On WSL or Windows, allow GPU "
    "performance counters in the NVIDIA Control Panel."
)

_WSL_NEEDS = (
    "WSL must be version 2, with driver 525 or later on Windows 11 and 545 or later on Windows 10."
)

NO_DRIVER = KnownError(
    "no-driver",
    r"failed to connect to the CUDA driver|Failed to load (?:the )?driver|Driver (?:is|could) not",
    "ncu could not connect to a CUDA driver, so nothing could be profiled. Either there is none "
    "here, or the driver is too old for this version of ncu.",
    "If nvidia-smi works, point NCU_MCP_NCU at the ncu of the CUDA version that it shows, and take "
    "any `stubs` folder out of LD_LIBRARY_PATH. If not, capture on a machine with an NVIDIA GPU "
    "(in a container, start it with --gpus all). check_environment shows what is missing, and "
    "existing reports can be analysed anywhere.",
)

OUT_OF_MEMORY = KnownError(
    "out-of-memory",
    r"out of memory|OutOfMemory|bad[_ ]alloc|Context(?:Save|Restore)Failed"
    r"|CheckpointRestoreError|Failed to (?:save|restore|allocate|back ?up) (?:\w+ ){0,5}memory"
    r"|Insufficient (?:free )?memory",
    "Memory ran out. To replay a kernel, ncu keeps a copy of the GPU's memory, and puts it in host "
    "memory if the GPU has no room.",
    'Use replay_mode="application", which keeps no copy, or profile a small reproducer.',
)

KERNEL_WAITS = KnownError(
    "kernel-waits",
    r"continues to hang|may not be progressing",
    "A kernel seems to hang. It may wait for the host or for another kernel, which replay holds "
    "back, or for a barrier of its own, which ncu's changes to the code can upset.",
    "Put all the launches that depend on each other in one `nvtx_range`, and use "
    'replay_mode="app-range". If the kernel depends on no other, leave out the sections that '
    'change its code, such as SourceCounters: goal="triage" has none.',
)

NO_METRICS = KnownError(
    "unknown-section",
    r"did not match any section|No metrics to collect",
    "ncu doesn't know a section or a set that was asked for: {line}",
    "Give exact names, one per --section (a pattern needs the prefix regex:). "
    "`ncu --list-sets` and `ncu --list-sections` list what this version has. The set that was "
    "once called `default` is now `basic`.",
)

# The first match wins, so a narrow pattern comes before a wide one.
_KNOWN = (
    # Permission, and other users of the GPU.
    KnownError(
        "vgpu-permission",
        r"target vGPU|InsufficientVGpuPermissions",
        "This virtual GPU doesn't let its guest read performance counters.",
        "The hypervisor's administrator must enable profiling for this virtual machine. Root "
        "inside it is not enough.",
    ),
    KnownError(
        "counter-permission",
        r"unavailable or the user",
        "Either this user may not read the GPU's counters (ERR_NVGPUCTRPERM), or another tool, "
        "such as DCGM, holds them. check_environment can often tell which.",
        f"For DCGM, its owner can run `dcgmi profile --pause`. {PERMISSION_REMEDY}",
    ),
    KnownError(
        "counter-permission",
        r"ERR_NVGPUCTRPERM|InsufficientPermissions|requires administrator",
        "This user may not read the GPU's performance counters (ERR_NVGPUCTRPERM), so a retry "
        "will fail too.",
        PERMISSION_REMEDY,
    ),
    KnownError(
        "counters-busy",
        r"driver resource was unavailable|ResourceUnavailable",
        "Another tool holds the GPU's counters: DCGM, a CUPTI client (such as Nsight Systems or "
        "torch.profiler) or another ncu.",
        "Stop that tool. For DCGM, its owner can run `dcgmi profile --pause` (later `--resume`).",
    ),
    KnownError(
        "other-tool-injected",
        r"CUDA_INJECTION\d\d_PATH",
        "Another profiler or tracer is set to load into every CUDA program.",
        "Unset CUDA_INJECTION64_PATH where the server starts, and don't run it under nsys.",
    ),
    KnownError(
        "clocks-not-reset",
        r"reset GPU clocks",
        "ncu could not free the GPU's clocks, so other programs may now run slowly.",
        "Run `ncu --clock-control reset`.",
    ),
    KnownError(
        "clock-lock",
        r"LockingClocksFailed|\block\w* (?:the |GPU |GPU's )*clock",
        "The GPU's clocks could not be locked, as on a MIG instance.",
        'Capture with clocks="none" (--clock-control none). Times will then vary with the clock.',
    ),
    # Files and the installation.
    KnownError(
        "report-not-written",
        r"save the report|write to file|already (?:exists|opened)|create report file"
        r"|writing to the report|Could not create file|trying to lock file|Macro '",
        "ncu could not write the report: {line}",
        "Choose an `out_dir` that is writable and has space, and a name that isn't in use.",
    ),
    KnownError(
        "lock-file",
        r"file-based locking",
        "ncu's lock file is on a file system that has no locks, as some network ones don't.",
        "Set TMPDIR in `env` to a folder on a local disk.",
    ),
    KnownError(
        "lock-file",
        r"lock file|create lock|interprocess ?lock",
        "ncu could not take its lock file, which another user probably owns: {line}",
        "Ask its owner or an administrator to make it writable (by default it is "
        "$TMPDIR/nvidia/nsight_compute/lock.*, or nsight-compute-lock* in older versions). Do not "
        "delete it: it makes captures on one GPU take turns.",
    ),
    KnownError(
        "temporary-folder",
        r"temporary (?:file|directory|application replay)|\bTMPDIR\b",
        "ncu could not write to the temporary folder.",
        "Free some space in it, or set TMPDIR in `env` to a folder that you can write to.",
    ),
    KnownError(
        "unreadable-report",
        r"(?:load|open) report file|not an? (?:valid )?Nsight Compute|report file version"
        r"|File is corrupted|unexpected incompatibility|open this report",
        "ncu could not read a report: {line}",
        "Give the report itself to import_report, which needs no ncu and says if it is damaged.",
    ),
    KnownError(
        "broken-install",
        r"No section files|section files could not|Injection (?:not found|is wrong|path)"
        r"|installation directory must|collection library is not",
        "ncu can't load its own files: {line}",
        "Install the whole of Nsight Compute for this CPU, under a path with no spaces or "
        "accents, and point NCU_MCP_NCU at it.",
    ),
    KnownError(
        "bad-locale",
        r"initialize locale",
        "The locale that LANG or an LC_ variable names is not installed.",
        "Set LC_ALL=C in `env`.",
    ),
    KnownError(
        "config-file",
        r"config file",
        "ncu could not use a configuration file: {line}",
        "Correct that file, or pass `--config-file off --rename-kernels off`, as collect_profile "
        "does.",
    ),
    # The program and its kernels.
    KnownError(
        "launch-failed",
        r"Launch ?Failed",
        "A kernel failed while it was profiled (LaunchFailed), so its metrics are missing or n/a. "
        "It may have a bug, run for longer than the display's watchdog allows, or not work when it "
        "is replayed.",
        "Check it with compute-sanitizer. If it is clean, shorten it or turn the watchdog off, "
        'and try fewer sections or replay_mode="application".',
    ),
    OUT_OF_MEMORY,
    KnownError(
        "program-not-found",
        r"is not an executable|Missing executable|be a shell script|Executable not"
        r"|Launching the target application failed|Working directory not found",
        "ncu could not start the program: {line}",
        "A relative path starts from `cwd`. A script needs its interpreter first: `python x.py`.",
    ),
    KnownError(
        "no-cuda-call",
        r"before first instrumented|process may have exited",
        "The program ended before it made any CUDA call.",
        "Run it without ncu, in the same `cwd`, and check that it uses the GPU. If a child process "
        'does that, use processes="children" (--target-processes all).',
    ),
    KnownError(
        "cuda-before-main",
        r"before the tool",
        "The program calls CUDA before `main`, and so before ncu is ready.",
        "Move CUDA calls out of the constructors of global objects, in its libraries too.",
    ),
    # The mode doesn't suit the program.
    KnownError(
        "stream-capture",
        r"stream capture",
        "ncu skips launches while the program records a CUDA graph.",
        "Profile a launch after the recording (`launch_skip` or `nvtx_range`), run the program "
        "without graphs, or update the driver.",
    ),
    KnownError(
        "graph-unsupported",
        r"(?:Graph kernel nodes|Kernel nodes of a graph).*not supported|graph nodes using clusters"
        r"|waiting for graph nodes|Graph nodes are taking|the complete graph launch",
        "ncu cannot profile this CUDA graph node by node: {line}",
        "Use whole_graphs=true (--graph-profiling graph); it has no per-instruction metrics.",
    ),
    KERNEL_WAITS,
    KnownError(
        "range-unsupported",
        r"API during capture|supported (?:in|during) range replay|outside the range"
        r"|accessing unified memory|Selected range is not|invalid capture range|adjusting the range"
        r"|only supported (?:in|with) kernel replay|range end marker",
        "This range holds something that range replay doesn't support: {line}",
        "Narrow the range to kernel launches and make sure that it ends, or use "
        'replay_mode="app-range" or "kernel".',
    ),
    KnownError(
        "replay-mismatch",
        r"across replay passes|consistent (?:kernel order|set of kernels)|ApplicationReplayMismatch"
        r"|(?:Unexpected|Inconsistent) (?:number of )?profiled kernel|Found unknown process",
        "The program launched different kernels on each run, which application replay can't match.",
        "Fix its seeds and turn autotuning off, narrow the filter, or use kernel replay.",
    ),
    KnownError(
        "mps",
        r"(?<!-)\bMPS\b|UnsupportedMps",
        "Profiling under MPS failed: {line}",
        "Set mps_clients to the number of client processes and stop any other ncu that measures "
        "them, or run without the MPS daemon.",
    ),
    KnownError(
        "communicator",
        r"(?:TCP|Multiprocess) Communicator|all communicator clients|shared memory segment"
        r"|interprocess barrier",
        "The ranks' ncu processes could not work together: {line}",
        "Check that every rank starts and launches the same kernels, that each can reach "
        "`communicator_host`, and that /dev/shm has space.",
    ),
    KnownError(
        "metric-distribution",
        r"disable metric distribution",
        "ncu could not share the metrics out among several GPUs: {line}",
        "Profile on one GPU, without the options for metric distribution.",
    ),
    KnownError(
        "no-connection",
        r"connect to (?:localhost|host|process)|attachable process|Connection error detected",
        "ncu lost or never got its connection to the program: {line}",
        "Check that the program doesn't crash, and that a firewall or a sandbox allows local "
        "connections.",
    ),
    # ncu, the driver and the GPU don't fit together.
    KnownError(
        "driver-too-old",
        r"Insufficient ?driver|driver is not compatible|driver (?:version )?is (?:too )?old"
        r"|newer CUDA driver|Driver does not (?:fully )?support|requires driver version"
        r"|drivers or newer|supported by the driver",
        "The driver is older than this ncu needs: {line}",
        "Point NCU_MCP_NCU at the ncu of the CUDA version that nvidia-smi shows, or update the "
        "driver.",
    ),
    KnownError(
        "library-not-loaded",
        r"Library(?:NotLoaded|InvalidVersion)|compatible driver library|metric collection layer"
        r"|due to driver error",
        "The driver's profiling library could not be loaded: the container hides it, or this ncu "
        "doesn't suit the GPU and its driver.",
        "Use an ncu that matches the GPU and driver (NCU_MCP_NCU), or capture on another host.",
    ),
    KnownError(
        "unknown-device-error",
        r"Windows Subsystem for Linux",
        "This ncu or this driver can't profile under WSL: {line}",
        "Install a newer ncu than a Linux distribution's package, and point NCU_MCP_NCU at it. "
        + _WSL_NEEDS,
    ),
    KnownError(
        "unknown-device-error",
        r"Unknown Error on device",
        "ncu could not profile this device, as happens on WSL or when ncu and the driver differ.",
        "Match ncu to the driver. On WSL, allow GPU performance counters in the NVIDIA Control "
        f"Panel, then restart WSL with `wsl --shutdown`. {_WSL_NEEDS}",
    ),
    KnownError(
        "pm-sampling-unsupported",
        r"PM Sampling is not supported|UnsupportedForPmSampling",
        "This GPU can't sample its counters over time (PM sampling): Volta and vGPUs lack that.",
        'Use a goal other than "timeline".',
    ),
    KnownError(
        "unsupported-gpu",
        r"confidential computing|protected memory mode|SLI group|UnsupportedSli|driver mode",
        "The GPU is in a mode that forbids profiling: {line}",
        "Its administrator must turn that mode off. Otherwise, capture on another GPU.",
    ),
    KnownError(
        "unsupported-gpu",
        r"ERR_NVCMPGPU|specific SKU|Unsupported(?:Cmp|Sku)",
        "NVIDIA doesn't allow profiling on this model of GPU: {line}",
        "No version of ncu will help: capture on another model of the same architecture.",
    ),
    KnownError(
        "unsupported-gpu",
        r"Profiling is not supported|UnsupportedGpu|GPU (?:is )?not supported",
        "This ncu cannot profile this GPU: {line}",
        "`ncu --list-chips` lists what it supports. Volta needs an older ncu, and a new GPU a "
        "newer one (NCU_MCP_NCU).",
    ),
    NO_DRIVER,
    # What was asked for.
    KnownError(
        "unknown-metric",
        r"Failed to find metric|Metric \S+ is not supported|don't have suffixes",
        "A requested metric cannot be collected here: {line}",
        "Look its name up for this chip with query_metrics (ncu --query-metrics).",
    ),
    KnownError(
        "metrics-inaccessible",
        r"Failed to access the following|metrics? (?:is|are) not (?:accessible|available)"
        r"|other MIG instances",
        "This GPU or its driver doesn't give some of the metrics, as with NVLink's on a machine "
        "without it, or those of shared units on MIG: {line}",
        "Leave out the section that asks for them: name the `sections` or the `goal` that you "
        "need, in place of --set full.",
    ),
    NO_METRICS,
    KnownError(
        "bad-option",
        r"\boptions?\b|regular expression|\bregex\b|kernel identifier|range filter|Use --help"
        r"|non-zero launch count|pipeline boost|(?:valid|log) file",
        "ncu refused its command line: {line}",
        "Correct that option; `ncu --help` lists what this version takes.",
    ),
)


def known_error(message: str) -> KnownError | None:
    start = message[:_LONGEST_MESSAGE]
    return next((known for known in _KNOWN if re.search(known.pattern, start, re.I)), None)
