FROM debian:bookworm-slim
WORKDIR /app
RUN echo 0 >answer.txt
