FROM debian:bookworm-slim
WORKDIR /app
RUN touch stale.txt && echo kept >notes.txt && truncate -s 1100000 large.bin
