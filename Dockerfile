# Three images: `service` for the API and the scheduler, `worker`, and `agent`.
FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home hexrig \
    && install -d -o hexrig -g hexrig -m 700 /data /cache /scratch /backup /home/hexrig/.android
ENTRYPOINT ["hexrig"]

FROM base AS service
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt '/source[production]'
USER hexrig

FROM base AS worker
# Every QNN SDK needs libatomic1, and a full one also needs libc++1.
RUN apt-get update && apt-get install --yes --no-install-recommends libatomic1 libc++1 && rm -r /var/lib/apt/lists/*
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt '/source[production,worker,models]'
USER hexrig

FROM service AS agent
USER root
# Debian 12's own adb is too old for `adb pair`.
RUN sed -i 's/^Suites: bookworm bookworm-updates$/& bookworm-backports/' /etc/apt/sources.list.d/debian.sources \
    && apt-get update && apt-get install --yes --no-install-recommends --target-release bookworm-backports adb \
    && rm -r /var/lib/apt/lists/*
USER hexrig
