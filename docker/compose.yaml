# One gateway on the repository's server.yaml: docker compose -f docker/compose.yaml up --build
name: idlegate

services:
  gateway:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: idlegate
    ports:
      - 127.0.0.1:7000:7000
      - 127.0.0.1:7001:7001
    volumes:
      - ../server.yaml:/etc/idlegate/server.yaml:ro
      - state:/var/lib/idlegate
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    ulimits:
      nofile: 524288
    # Longer than drain_delay and drain together.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  state:
