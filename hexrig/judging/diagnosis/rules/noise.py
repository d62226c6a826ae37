"""The log rules for lines that look like faults and are none. Warnings need no entry: a rule has to ask for them."""

from hexrig.judging.diagnosis.rule import UNKNOWN, Role, Rule

RULES = (
    # Healthy runs print these at error level, or people quote them without a level.
    Rule(
        UNKNOWN,
        (
            "unexpected GraphHtpSettings option",
            "expected magic number",
            "^inDims is NULL$",
            "PrepareLib isn't loaded",
            "set by custom config is different from arch",
            "Overriding output data pointer allocated by memory plan",
            "ignoring error from set_output_data_ptr",
            "is memory planned, or is a constant. Cannot override",
            "version * is mismatched",
            "The version is tested against",
            "Try verifying binary with online-prepare format",
            "Initializing HtpProvider",
            "Heap profiling path is empty",
            "InternalConsistency verification requested but not available",
            "Failed to open midr file",
            "munmap(*(ignored)",
            "daemon not running; starting now",
        ),
        Role.NOISE,
    ),
    # FastRPC tries several devices, folders and optional modules, and logs each miss.
    Rule(
        UNKNOWN,
        (
            "dspqueue_rpc_skel",
            "libadspmsgd",
            "adspmsgd_init",
            "libsysmon*_skel",
            "open_device_node failed",
            "open_shell failed",
            "apps_std_fopen_with_env failed",
            ".farf",
            ".debugconfig",
            "Unable to add watcher for folder",
            "fastrpc_enable_kernel_optimizations failed",
            "No context ID matches response",
            "ioctl c0044901 failed",
        ),
        Role.NOISE,
    ),
    # The rest of a message whose fault another line names.
    Rule(
        UNKNOWN,
        (
            "^arg {index:n} with type id",
            "^failed while attempting to run meta for",
            "^always_classified is unsupported",
            "^Traceback (most recent call last)",
            "^dtype: {dtype:n} | dim order",
            "^{set:n}:$",
        ),
        Role.NOISE,
    ),
)
