# Any Debian with Python 3.11 or newer will do.
ARG BASE=python:3.11.14-slim-bookworm

FROM ${BASE} AS build
ENV PATH=/opt/driftline/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
RUN python3 -m venv /opt/driftline

COPY requirements-image.txt ./
# The optional secret names a package index of your own, and stays out of every layer.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install --only-binary :all: --no-deps --requirement requirements-image.txt

COPY pyproject.toml README.md LICENSE ./
COPY detectors detectors
COPY service service
# With --no-deps, a library that has no pin fails the check instead of arriving in its newest version.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf \
    pip install --no-deps . && pip check && pip uninstall --yes pip

FROM ${BASE}
LABEL org.opencontainers.image.title=Driftline org.opencontainers.image.licenses=Apache-2.0
RUN groupadd --gid 10001 driftline \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin driftline \
    && install -d -o 10001 -g 10001 -m 700 /data \
    && install -d /etc/driftline
COPY --from=build /opt/driftline /opt/driftline
COPY --chmod=644 deploy/image/driftline.yaml /etc/driftline/

# Numerical libraries would start a thread for each core of the host, whatever share the container has.
ENV PATH=/opt/driftline/bin:$PATH \
    OMP_NUM_THREADS=1 \
    DRIFTLINE_CONFIG=/etc/driftline/driftline.yaml \
    DRIFTLINE_DATA_DIR=/data \
    DRIFTLINE_HOST=0.0.0.0 \
    DRIFTLINE_PORT=8470
# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8470

# Not urllib, which would send the request to HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=10s --start-period=2m CMD ["python", "-c", "import http.client, os; \
probe = http.client.HTTPConnection('127.0.0.1', int(os.environ['DRIFTLINE_PORT'])); \
probe.request('GET', '/readyz'); \
raise SystemExit(probe.getresponse().status != 200)"]

ENTRYPOINT ["driftline"]
CMD ["serve"]
