# A worker. Build it from the repository's root: docker build -f deploy/Dockerfile .
ARG PYTHON_VERSION=3.11
FROM python:${PYTHON_VERSION}-slim

# What the team's calculators import, at the clients' versions: "scikit-learn==1.7.2 dustmaps==1.0.14"
ARG LIBRARIES=""

WORKDIR /usr/src/targets
COPY LICENSE README.md pyproject.toml requirements.txt ./
COPY src src
RUN pip install --no-cache-dir --constraint requirements.txt '.[teams]' ${LIBRARIES}
RUN useradd --create-home --uid 10001 targets

USER 10001
WORKDIR /home/targets
ENV TARGETS_STORE=/store NUMBA_CACHE_DIR=/home/targets/.cache/numba

# A new container remembers no trust, and to start a worker on a store is to trust it.
ENTRYPOINT ["sh", "-c", "umask 002 && targets init && targets trust && exec targets worker \"$@\"", "worker"]
