"""The log rules for the way to the DSP (stub, FastRPC, skel), and for the DSP's crashes."""

from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.result import Blame

SKEL_LOAD = Kind(
    "skel_load",
    Blame.LAB,
    Area.SETUP,
    "Push the SDK's libQnnHtpVNNSkel.so and libQnnHtpVNNStub.so for the phone's HTP arch, and name their "
    "folder in ADSP_LIBRARY_PATH, whose entries are separated by semicolons.",
)
FASTRPC_SETUP = Kind(
    "fastrpc_setup",
    Blame.LAB,
    Area.SETUP,
    "No session with the compute DSP could be opened. Check ADSP_LIBRARY_PATH and the skel, that the process "
    "may use the FastRPC device, and then reboot the phone.",
)
DSP_RESTART = Kind(
    "dsp_restart",
    Blame.UNKNOWN,
    Area.DSP,
    "The DSP crashed, from this model or another process. Run it again: if it recurs, reduce the model.",
)
DSP_TRANSPORT = Kind(
    "dsp_transport",
    Blame.UNKNOWN,
    Area.DSP,
    "A call to the DSP failed. Run it again, and look for a DSP crash in logcat.",
)

_EARLIER = frozenset({Area.SETUP, Area.DSP, Area.MEMORY})

RULES = (
    # The DSP's own messages reach logcat at the verbose level.
    Rule(
        DSP_RESTART,
        (
            "SSR Detected",
            "Process on {domain} CRASHED",
            "subsystem_restart* cdsp",
            "crash detected in cdsp",
            "cdsp* fatal error received",
            "NPU crashed",
        ),
        level=Level.INFO,
    ),
    Rule(
        FASTRPC_SETUP,
        ("unsigned PD * not supported", "unsigned PD not supported", "untrusted app trying to offload"),
        advice="The phone refuses unsigned code on its DSP. Use another phone, or signed libraries.",
    ),
    Rule(
        FASTRPC_SETUP,
        (
            "open_dev* failed for domain",
            "apps_dev_init failed",
            "remote_init failed",
            "openSession qnn_open failed",
            "cannot open session",
            "Transport layer setup failed",
            "Failed to create transport",
            "get effective domain id",
            "openSessionForPriority failed",
            "DspTransport.getHandle failed",
            "createUnsignedPD failed",
            "createDspTransportInstance failed",
            "creation of transport instance",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        SKEL_LOAD,
        (
            "remote_handle64_open failed",
            "remote_handle_open* failed",
            "Unable to load Skel",
            "Failed to load skel",
            "Failed to retrieve skel build id",
            "Error in verify skel version",
            "Unable to load Remote symbols",
            "loadRemoteSymbols failed",
            "Failed in loading stub",
            "IDspTransport: Unable to load lib",
            "dlerror * outside ELF segment",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DSP_TRANSPORT,
        (
            "Error from rpc transport",
            "Unknown rpc status",
            "DspTransport* failed",
            "remote_handle64_invoke failed",
            "remote_handle_invoke failed",
            "transport run * error",
            "Transport.teardownLocked",
            "^CONN Reset",
            "Failed to destroy perf context",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
)
