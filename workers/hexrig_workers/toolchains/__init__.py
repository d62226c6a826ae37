"""Installs builds and SDKs on a worker, and takes their fingerprints."""
