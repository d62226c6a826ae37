"""The log rules for adb, and for the phone as adb sees it."""

from hexrig.judging.diagnosis.lines import Level
from hexrig.judging.diagnosis.rule import Area, Kind, Role, Rule
from hexrig.result import Blame

DEVICE_LOST = Kind(
    "device_lost",
    Blame.LAB,
    Area.ADB,
    "Check the phone's cable, hub and power, then `adb reconnect offline`.",
)
DEVICE_UNAUTHORIZED = Kind(
    "device_unauthorized",
    Blame.LAB,
    Area.ADB,
    "Accept the host's key in the phone's USB debugging dialog, and check the host's udev rules.",
)
ADB_SERVER = Kind("adb_server", Blame.LAB, Area.ADB, "Keep one version of adb on the host, and restart its server.")
DEVICE_STORAGE = Kind(
    "device_storage", Blame.LAB, Area.ADB, "Free space under /data/local/tmp, and check that it is writable."
)
ADB_ERROR = Kind("adb_error", Blame.LAB, Area.ADB, "Check the phone with `adb devices -l`.")

_EARLIER = frozenset({Area.ADB})

RULES = (
    Rule(
        DEVICE_UNAUTHORIZED,
        (
            "device unauthorized",
            "device still authorizing",
            "ADB_VENDOR_KEYS is not set",
            "confirmation dialog on your device",
            "Try 'adb kill-server' if that seems wrong",
            "insufficient permissions for device",
            "no permissions (*udev",
            "no permissions (*plugdev",
            "no permissions; see",
            "failed to authenticate to {serial}",
            "{serial:serial} unauthorized * transport_id:",
            "{serial:serial} unauthorized transport_id:",
            "^{serial:serial} unauthorized$",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DEVICE_LOST,
        (
            "device '{serial:text}' not found",
            "^device not found",
            "adb: device not found",
            "error: device not found",
            "device offline",
            "device {serial:serial} is offline",
            "device '{serial:serial}' is offline",
            "failed to read copy response",
            "device still connecting",
            "no devices/emulators found",
            "^no devices found",
            "adb: no devices found",
            "{serial:serial} offline * transport_id:",
            "{serial:serial} offline transport_id:",
            "^{serial:serial} offline$",
            "failed to connect to '{serial}'",
            "^- waiting for device -",
        ),
    ),
    # The client restarts the server and goes on, so this explains only other clients' failures.
    Rule(
        ADB_SERVER,
        ("adb server version ({server}) doesn't match this client ({client})",),
        level=Level.WARNING,
        fatal=False,
        constraint="the adb server ({server}) and client ({client}) must be of one version",
    ),
    Rule(ADB_SERVER, ("adb server is out of date",), level=Level.WARNING, fatal=False),
    Rule(
        ADB_SERVER,
        (
            "cannot connect to daemon",
            "failed to start daemon",
            "ADB server didn't ACK",
            "could not install *smartsocket",
            "protocol fault",
            "adb: command not found",
            "adb: not found",
            "No such file or directory: 'adb'",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
    Rule(
        DEVICE_STORAGE,
        (
            "remote * No space left on device",
            "remote No space left on device",
            "adb: * No space left on device",
            "remote * Read-only file system",
            "remote Read-only file system",
            "remote couldn't create file",
            "INSTALL_FAILED_INSUFFICIENT_STORAGE",
        ),
    ),
    # An output is also missing when the program crashed before writing it.
    Rule(
        Kind("output_missing", Blame.UNKNOWN, Area.PROCESS, "The runner wrote no output. Read its log."),
        ("failed to stat remote object", "remote object * does not exist"),
        Role.ECHO,
        frozenset(Area) - {Area.REJECTION},
    ),
    Rule(
        ADB_ERROR,
        (
            "adb: error:",
            "^adb: failed to",
            "more than one device",
            "^closed$",
            "adb connection error",
            "adb.exe: error:",
            '"adb *" returned with value',
            "AdbError",
            "AdbTimeout",
            "AdbConnectionError",
        ),
        Role.SYMPTOM,
        _EARLIER,
    ),
)
