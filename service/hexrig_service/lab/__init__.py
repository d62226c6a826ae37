"""What the lab has to work with: workers, phones, builds, SDKs and toolchains."""
