"""Which of a node's GPUs a process under `srun` takes."""

import re
from collections.abc import Mapping


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Indices into the visible GPUs; or None, to leave the choice to JAX.

    JAX takes only the GPU whose index is the task's rank on its node. That leaves GPUs idle when a
    node has fewer tasks than GPUs, and fails when Slurm shows each task only its own.

    >>> step = {"SLURM_STEP_TASKS_PER_NODE": "2(x3)", "SLURM_NODEID": "1", "SLURM_LOCALID": "1"}
    >>> own_gpus(step | {"CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    [2, 3]
    """
    visible = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    layout = environment.get("SLURM_STEP_TASKS_PER_NODE")
    if not (visible and layout) or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    # As in "2(x3),1": three nodes with two tasks each, and one with one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    tasks, gpus = by_node[int(environment["SLURM_NODEID"])], len(visible.split(","))
    if gpus < tasks or _is_bound(environment):
        return list(range(gpus))
    first = int(environment["SLURM_LOCALID"]) * (gpus // tasks)
    return list(range(first, first + gpus // tasks))


def _is_bound(environment: Mapping[str, str]) -> bool:
    """Whether Slurm has already dealt the GPUs out to the tasks."""
    bindings = [environment.get(name, "") for name in ("SLURM_GPU_BIND", "SLURM_TRES_BIND")]
    if any(binding.endswith("none") for binding in bindings):
        return False
    per_task = "SLURM_GPUS_PER_TASK" in environment or "gpu" in environment.get(
        "SLURM_TRES_PER_TASK", ""
    )
    return per_task or bool(bindings[0]) or "gpu" in bindings[1]
