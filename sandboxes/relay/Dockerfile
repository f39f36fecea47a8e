# Compiles the relay for a controller that cannot: one with no C compiler, or of another system than its sandboxes.
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY relay.c /
RUN gcc -static -O2 -s -o /relay /relay.c

FROM debian:bookworm-slim
COPY --from=build /relay /relay
