"""An `nvidia-smi` that lists the GPUs that a test names."""

import json
import os
import sys

P100 = {"name": "Tesla P100-PCIE-16GB", "compute_cap": "6.0"}
V100 = {"name": "Tesla V100-SXM2-16GB", "compute_cap": "7.0"}
T4 = {"name": "T4", "compute_cap": "7.5"}
A100 = {"name": "NVIDIA A100", "compute_cap": "8.0"}
H100 = {"name": "NVIDIA H100", "compute_cap": "9.0"}
B200 = {"name": "NVIDIA B200", "compute_cap": "10.0"}

_SCRIPT = """
import json, sys
gpus, cuda = json.loads({!r})
fields = next((word.split("=")[1].split(",") for word in sys.argv if "query-gpu" in word), None)
if not gpus:
    print("No devices were found")
elif not fields:
    print("CUDA Version:", cuda)
elif "compute_cap" in fields and gpus[0]["driver_version"] < "510":
    print('Field "compute_cap" is not a valid field to query.')
else:
    for gpu in gpus:
        print(", ".join(gpu.get(field, "[N/A]") for field in fields))
"""


def install_gpus(folder, monkeypatch, driver, *gpus, cuda="N/A"):
    rows = [
        {"index": str(i), "driver_version": driver, "uuid": f"GPU-{i}abc-def"} | gpu
        for i, gpu in enumerate(gpus)
    ]
    folder.mkdir(exist_ok=True)
    path = folder / "nvidia-smi"
    path.write_text(f"#!{sys.executable} -IS" + _SCRIPT.format(json.dumps([rows, cuda])))
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
