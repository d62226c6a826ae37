"""Tells whether a function is still the one that a shortcut of hexrig's was written for."""

import hashlib
import inspect
from functools import cache
from typing import Any

# The fingerprints of each function's source, as ExecuTorch 1.4.1 and 1.6.0 and their torch have it.
# Read a changed function before adding its fingerprint.
KNOWN_SOURCES: dict[str, set[str]] = {
    "_call_method_with_signature_check": {"73502d8b65f8"},
    "_check_valid_to_preserve": {"7f73a8adc723", "a225772212a8"},
    "_collect_all_valid_cia_ops": {"1d09a99ea79b"},
    "_convert_to_object": {"6f60520bde76"},
    "_exec_with_source": {"3a1510761d07"},
    "_fold_conv_bn_qat_helper": {"a7f715d1f9f1"},
    "_load_edge_dialect_info": {"d98eaffd1fdb"},
    "_override_composite_implicit_decomp": {"4422dc79d079", "e96e2a4f053f"},
    "_validate_cache_key": {"0fd0de3de4f3", "6e680de04c25"},
    "disable_mkldnn_on_amd": {"9bf30bddc8fe"},
    "get_backend_opinfo": {"6c0501e1c591", "a1fd5ec4bbd5"},
    "get_or_create_qnn_manager": {"610cda0c2b72"},
    "recompile": {"98adb1519c45"},
    "py_impl": {"8173bd205b78"},
}


def fingerprint(function: Any) -> str:
    """Hashes a function's source. It is empty for anything that has none."""
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:12]
    except (OSError, TypeError):
        return ""


@cache
def is_known(name: str, function: Any) -> bool:
    """Tells whether the function has the source that is listed for this name."""
    return fingerprint(function) in KNOWN_SOURCES[name]
