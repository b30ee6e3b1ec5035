# Scheduler and workers for Kubernetes and Dask Gateway. From the repository's root:
#   docker build -f cluster_configs/Dockerfile -t IMAGE --build-arg PYTHON=3.13 --build-arg DASK=VERSION .
# PYTHON and DASK must be those of the machine that runs ldtsa (python --version, dask --version).
ARG PYTHON=3.13
FROM python:${PYTHON}-slim
ARG DASK

# rasterio's wheels link to the system's libexpat, which the slim image lacks.
RUN apt-get update && apt-get install -y --no-install-recommends libexpat1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /src/
COPY ldtsa_dask /src/ldtsa_dask
RUN pip install --no-cache-dir "/src[s3,gateway]" "dask${DASK:+==$DASK}" "distributed${DASK:+==$DASK}"

RUN useradd --create-home --uid 1000 ldtsa
USER 1000
WORKDIR /home/ldtsa
CMD ["dask", "worker", "--help"]
