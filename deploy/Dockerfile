# From the repository's root: docker build -f deploy/Dockerfile -t provenance-sidecar:0.1.0 .
# The `server` extra is always installed, and is enough for `run` and `capture`: --build-arg EXTRAS= adds no other.
FROM python:3.11.13-bookworm AS build
ARG EXTRAS=all
WORKDIR /src
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY schemas schemas
COPY sidecar sidecar
RUN python -m venv /opt/sidecar && /opt/sidecar/bin/pip install --no-cache-dir --constraint constraints.txt ".[server${EXTRAS:+,$EXTRAS}]"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/sidecar /opt/sidecar
ENV PATH=/opt/sidecar/bin:$PATH HOME=/tmp
# A volume that is mounted here takes this owner.
COPY --from=build --chown=10001:10001 /srv /archive
USER 10001:10001
WORKDIR /tmp
EXPOSE 9464
ENTRYPOINT ["sidecar"]
CMD ["--help"]
