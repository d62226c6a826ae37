"""Chooses the environment variables of a build's processes. A case file is code, so it gets only what it needs."""

from collections.abc import Mapping
from pathlib import Path

from hexrig.toolchain import HOST_LIBRARIES
from hexrig_workers.processes.confinement import hub_cache, torch_home

# A cell makes this link to its SDK in its working folder; see `hexrig_pipeline.qnn.targets.load_sdk`.
SDK_LINK = "qnn-sdk"

PASSED_VARIABLES = {"PATH", "HOME", "LANG"}
PASSED_PREFIXES = ("LC_", "OPENBLAS_")
# Unconfined, a case fetches its own weights. A proxy's address may hold a password.
NETWORK_VARIABLES = {
    *("TMPDIR", "XDG_CACHE_HOME", "TORCH_HOME", "HF_HOME", "HF_ENDPOINT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
}
NETWORK_PREFIX = "HF_HUB_"

# Half of a small cell's time is the kernel's, for page faults and forks. Huge pages and a heap that keeps what was
# freed spare many of them. Each thread of QNN's clears 5 MB as it starts, which is quickest in a mapping of its own.
MALLOC_TUNABLES = {
    "hugetlb": 1,
    "arena_max": 1,
    "mmap_threshold": 4 << 20,
    "trim_threshold": 256 << 20,
    "top_pad": 16 << 20,
}


def build_environment(own: Mapping[str, str], confined_in: Path | None = None) -> dict[str, str]:
    """Gives a warm process's environment, from the worker's own. `confined_in` is its folder, in the sandbox."""
    passed = {name: own[name] for name in own if name in PASSED_VARIABLES or name.startswith(PASSED_PREFIXES)}
    if confined_in:
        passed |= dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME"), str(confined_in))
        passed |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(hub_cache()), "TORCH_HOME": str(torch_home())}
    else:
        passed |= {name: own[name] for name in own if name in NETWORK_VARIABLES or name.startswith(NETWORK_PREFIX)}
    return passed | {
        # Without it ExecuTorch downloads an SDK of its own choice.
        "QNN_SDK_ROOT": SDK_LINK,
        "LD_LIBRARY_PATH": ":".join(filter(None, (f"{SDK_LINK}/{HOST_LIBRARIES}", own.get("LD_LIBRARY_PATH")))),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC_TUNABLES.items()),
    }
