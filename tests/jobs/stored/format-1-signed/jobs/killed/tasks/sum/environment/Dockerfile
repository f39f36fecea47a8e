FROM debian:bookworm-slim
WORKDIR /app
RUN touch stale.txt
