# Three images: `service` for the API and the scheduler, `worker`, and `agent`.
FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --create-home hexrig \
    && install -d -o hexrig -g hexrig -m 700 /data /cache /scratch /backup /home/hexrig/.android
ENTRYPOINT ["hexrig"]

FROM base AS service
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt '/source[production]'
USER hexrig

FROM base AS worker
# The QNN SDK needs it.
RUN apt-get update && apt-get install --yes --no-install-recommends libatomic1 && rm -r /var/lib/apt/lists/*
RUN --mount=target=/source pip install --no-cache-dir -c /source/constraints.txt '/source[production,worker,models]'
USER hexrig

FROM service AS agent
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends adb && rm -r /var/lib/apt/lists/*
USER hexrig
