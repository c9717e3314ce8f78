FROM python:3.11-slim AS build
RUN python -m venv /opt/fleetgraph
WORKDIR /src
COPY requirements.lock ./
RUN /opt/fleetgraph/bin/pip install --no-cache-dir --requirement requirements.lock
# The build fetches GraphiQL with npm, so that the image serves it with no internet.
COPY --from=node:22-slim /usr/local /opt/node
ENV PATH=$PATH:/opt/node/bin REQUIRE_GRAPHIQL=1
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY gateway gateway
COPY schema schema
COPY resolvers resolvers
RUN /opt/fleetgraph/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
# It is the working folder too, so any other user must be able to enter it.
RUN useradd --uid 10001 --user-group --create-home fleetgraph && chmod 755 /home/fleetgraph
COPY --from=build /opt/fleetgraph /opt/fleetgraph
ENV PATH=/opt/fleetgraph/bin:$PATH PYTHONUNBUFFERED=1
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /home/fleetgraph
EXPOSE 8000
ENTRYPOINT ["fleetgraph"]
CMD ["serve", "--host", "0.0.0.0"]
