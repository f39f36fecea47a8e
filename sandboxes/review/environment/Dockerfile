# Where a review runs when the task's own image cannot be had.
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends python3 jq && rm -rf /var/lib/apt/lists/*
WORKDIR /app
