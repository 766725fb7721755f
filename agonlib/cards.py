"""Can this build of torch use the machine's NVIDIA card, and how much of it may we take?"""

import os
import re
import shutil
import subprocess
import sys
from functools import cache

import torch

from agonlib.errors import UserError

_NEWEST = re.compile(r"RTX 50[5-9]0|Blackwell|B[123]00")


def _install(build: str) -> str:
    index = f"https://download.pytorch.org/whl/{build}"
    return f"pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} --index-url {index}"


@cache  # once is enough
def report_unused_gpu() -> None:
    """Say so where the machine has a GPU and the run will not use it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")  # any other value names a card, as Slurm does
    if torch.cuda.is_available() or hidden:
        return
    if torch.backends.mps.is_available():
        print("note: Agon does not use Apple's GPU, and runs on the CPU.", file=sys.stderr)
    elif nvidia_smi := shutil.which("nvidia-smi"):
        _report_unusable(nvidia_smi)


def _report_unusable(nvidia_smi: str) -> None:
    """Where the driver lists a card that torch does not see, say why."""
    listed = subprocess.run([nvidia_smi, "-L"], capture_output=True, text=True, errors="replace").stdout
    if card := re.search(r"GPU \d+: ([^(\n]+)", listed):
        cause = f"This build of torch has no CUDA. Install one that has, cu126 for a GTX: {_install('cu130')}"
        if torch.version.cuda:
            cause = f"Its driver may be too old for CUDA {torch.version.cuda}. Update it to 580 or later"
            # The build for CUDA 12.6 runs on older drivers, but has no kernels for the newest cards.
            cause += "." if _NEWEST.search(card[1]) else f", or: {_install('cu126')}"
        warning = f"WARNING: torch cannot use your {card[1].strip()}, so this run is on the CPU."
        print("!" * len(warning), warning, cause, "!" * len(warning), sep="\n", file=sys.stderr)


def claim(device: torch.device) -> None:
    """Refuse a card that torch has no kernels for, and hold this process to the memory that is free on it."""
    if device.type == "cpu":
        return report_unused_gpu()
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A binary serves later cards of its own generation, and PTX ("compute") every later card.
    usable = [(int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built]
    if usable and not any(usable):
        cure = _install("cu126" if (major, minor) < (7, 5) else "cu130")
        raise UserError(f"This build of torch has no kernels for your {torch.cuda.get_device_name(device)}: {cure}")
    # Past this share a Windows driver would spill into system memory, and crawl with no error.
    free, total = torch.cuda.mem_get_info(device)
    share = 0.95 * (free + torch.cuda.memory_reserved(device)) / total
    torch.cuda.set_per_process_memory_fraction(min(share, torch.cuda.get_per_process_memory_fraction(device)), device)
