# The gateway, Redis and simulated upstreams: `docker compose up`, then http://127.0.0.1:8000
name: fleetgraph

x-fleetgraph: &fleetgraph
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  gateway:
    <<: *fleetgraph
    command: [serve, --config, /simulated/fleetgraph.yaml, --host, 0.0.0.0, --port, "8000"]
    environment:
      FLEETGRAPH_REDIS__URL: redis://redis:6379/0
      # Fit only for a simulated fleet on loopback. Real upstreams need real callers.
      FLEETGRAPH_AUTH__ANONYMOUS: admin
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes: ["simulated:/simulated:ro"]
    depends_on:
      redis: {condition: service_healthy}
      upstreams: {condition: service_healthy, restart: true}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://localhost:8000/readyz")
      interval: 5s
      start_period: 30s

  upstreams:
    <<: *fleetgraph
    command: [simulate, --dir, /simulated, --host, 0.0.0.0, --advertise, upstreams, --port, "9100"]
    volumes: ["simulated:/simulated"]
    healthcheck:
      # The settings are written once every simulator listens.
      test: [CMD, test, -f, /simulated/fleetgraph.yaml]
      interval: 1s
      start_period: 60s

  redis:
    image: redis:8-alpine
    command: [redis-server, --port, "6379", --save, ""]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 1s
      start_period: 10s

volumes:
  # In memory, so that the gateway never reads the settings of an earlier run.
  simulated:
    driver_opts: {type: tmpfs, device: tmpfs, o: "uid=10001,gid=10001,size=1m"}
