"""Code that runs inside a build's processes. It needs only the standard library, torch and ExecuTorch."""
