"""The rule tables. The first rule that holds for a line wins, so the specific stands before the general."""

from hexrig.judging.diagnosis.rules import (
    adb,
    compiler,
    dsp,
    host,
    memory,
    noise,
    process,
    runtime,
    toolchain,
    validation,
)

RULES = (
    *noise.RULES,
    *validation.RULES,
    *memory.RULES,
    compiler.OP_PACKAGE_NOT_LOADED,
    *toolchain.RULES,
    *dsp.RULES,
    *compiler.RULES,
    *adb.RULES,
    *host.RULES,
    *runtime.RULES,
    *process.RULES,
)
