FROM python:3.12-slim AS build
# For example: --build-arg EXTRAS="[feishu,codex]"
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/replyq \
    && /opt/replyq/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

FROM python:3.12-slim
COPY --from=build /opt/replyq /opt/replyq
RUN useradd --uid 10001 --create-home replyq && install -d -o replyq /data
ENV PATH=/opt/replyq/bin:$PATH REPLYQ_DATA_DIR=/data
USER replyq
WORKDIR /home/replyq
EXPOSE 8700
CMD ["replyq", "run"]
