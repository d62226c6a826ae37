"""`hexrig devices` and `hexrig toolchain`."""
