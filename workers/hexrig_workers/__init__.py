"""The Celery worker: it installs toolchains and supervises a build's processes."""
