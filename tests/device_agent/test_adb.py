import socket
import subprocess

import pytest

from hexrig_agent.adb import AdbServer, PhoneError


def test_absent_server_is_not_replaced_by_one_on_another_port(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(subprocess, "run", lambda command, **_: pytest.fail(f"adbutils ran {command}"))
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(PhoneError, match="connect to adb server failed"):
            AdbServer(*not_listening.getsockname()).states()


def test_silent_server_does_not_hang_a_call() -> None:
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(PhoneError, match="no answer"):
        AdbServer(*silent.getsockname(), patience_s=0.1).states()
