"""A real adb server and real adbd processes, isolated from the host, for tests."""
