# From the root of a checkout: docker build -f tools/deploy/Dockerfile -t rppg-engine .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/rppg-engine/venv \
 && /opt/rppg-engine/venv/bin/pip install --no-cache-dir /source \
 && /opt/rppg-engine/venv/bin/rppg-engine models fetch --to /opt/rppg-engine/models \
 && chmod -R a+rX /opt/rppg-engine

FROM python:3.11-slim-bookworm
COPY --from=build /opt/rppg-engine /opt/rppg-engine
ENV PATH=/opt/rppg-engine/venv/bin:$PATH RPPG_ENGINE_MODELS=/opt/rppg-engine/models RPPG_ENGINE_LOG_FORMAT=json
RUN useradd --uid 10001 --create-home --home-dir /data rppg
USER rppg
WORKDIR /data
ENTRYPOINT ["rppg-engine"]
CMD ["run", "bp_live"]
