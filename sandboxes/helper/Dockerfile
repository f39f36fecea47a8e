# Compiles the helper for a controller that cannot: one with no C compiler, or of another system than its sandboxes.
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY *.c *.h /source/
RUN gcc -static -O2 -s -o /helper /source/*.c

FROM debian:bookworm-slim
COPY --from=build /helper /helper
