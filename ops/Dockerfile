# Build from the repository's root: docker build -f ops/Dockerfile .
FROM python:3.14-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY docferry docferry
# docferry/tasks and docferry/workers are links to these two.
COPY tasks tasks
COPY workers workers
RUN python -m venv /opt/docferry && /opt/docferry/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]"

FROM python:3.14-slim AS base
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 docferry && install --directory --owner docferry --group docferry /data
COPY --from=build /opt/docferry /opt/docferry
ENV PATH=/opt/docferry/bin:$PATH
WORKDIR /data

# Only the sandbox reads scanned pages itself.
FROM base AS sandbox
RUN apt-get update && apt-get install --yes --no-install-recommends tesseract-ocr && rm -rf /var/lib/apt/lists/*
USER 10001
CMD ["docferry", "sandbox"]

FROM base AS docferry
USER 10001
CMD ["docferry", "worker"]
