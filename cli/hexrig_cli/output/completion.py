"""Lists the values that a shell can complete. Each function imports its own, so that the command starts quickly."""

import glob


def socs(incomplete: str) -> list[str]:
    """Lists the SoCs, in the letter case that is being typed."""
    from hexrig.values.socs import HTP_ARCH_BY_SOC

    return [soc.lower() if incomplete.islower() else soc for soc in HTP_ARCH_BY_SOC]


def precisions() -> list[str]:
    """Lists the precisions."""
    from hexrig.recipe import ACTIVATION_BITS

    return list(ACTIVATION_BITS)


def suites(incomplete: str) -> list[str]:
    """Lists the suites, unless a file's name starts so: a shell completes files only where it is offered nothing."""
    if glob.glob(f"{glob.escape(incomplete)}*"):  # noqa: PTH207
        return []
    from hexrig_catalogue.catalogue import suite_names

    return suite_names()
