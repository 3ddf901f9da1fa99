# From the repository's root: docker build -f deploy/Dockerfile -t hullwatch:0.3.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY daemon daemon
COPY pipelines pipelines
RUN python -m venv /opt/hullwatch && /opt/hullwatch/bin/pip install --no-cache-dir ".[console]"

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 hullwatch \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/lib/hullwatch --shell /usr/sbin/nologin hullwatch \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/hullwatch
COPY --from=build /opt/hullwatch /opt/hullwatch

# Numba compiles the solver on first use. Keeping the result beside the state spares a restart that wait.
ENV PATH=/opt/hullwatch/bin:$PATH \
    HULLWATCH_STATE=/var/lib/hullwatch/state \
    NUMBA_CACHE_DIR=/var/lib/hullwatch/numba \
    HULLWATCH_LISTEN=0.0.0.0:9477 \
    HULLWATCH_LOG_FORMAT=json
USER 10001:10001
WORKDIR /var/lib/hullwatch
VOLUME /var/lib/hullwatch
EXPOSE 9477
ENTRYPOINT ["hullwatch"]
CMD ["--help"]
