# The full image has a C compiler.
FROM python:3.13 AS build
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml setup.py constraints.txt README.md LICENSE ./
COPY gateway gateway
COPY policies policies
COPY cache_guard cache_guard
COPY budgets budgets
RUN python -m venv /opt/tidegate \
 && /opt/tidegate/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim
COPY --from=build /opt/tidegate /opt/tidegate
RUN useradd --uid 10001 --no-create-home --home-dir /data tidegate \
 && install -d -m 0700 -o tidegate -g tidegate /data
ENV PATH=/opt/tidegate/bin:$PATH TIDEGATE_DATA_DIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 4100
HEALTHCHECK CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:4100/healthz', timeout=5)"]
ENTRYPOINT ["tidegate"]
CMD ["serve", "--host", "0.0.0.0"]
