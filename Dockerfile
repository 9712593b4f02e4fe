FROM python:3.11-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /src
COPY constraints.txt .
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch

# Named one by one, so that no records in the checkout can enter the image.
COPY pyproject.toml README.md LICENSE ./
COPY me2vec_pipeline me2vec_pipeline
COPY sql sql
RUN pip install --no-cache-dir --constraint constraints.txt ".[deploy]" \
    && useradd --create-home --uid 1000 me2vec \
    && install --directory --owner me2vec --mode 700 /me2vec /me2vec/dagster /artifacts

USER me2vec
WORKDIR /home/me2vec
ENV ME2VEC_HOME=/me2vec MLFLOW_DISABLE_TELEMETRY=true
CMD ["me2vec", "--help"]
