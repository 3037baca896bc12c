# Two gateways that share presence through Redis, in front of one backend.
#
#   export IDLEGATE_ADMIN_TOKEN=$(openssl rand -hex 16)
#   docker compose -f docker/cluster/compose.yaml up --build
#   nc 127.0.0.1 7100    # then type: HELLO meter-7
#   curl -H "Authorization: Bearer $IDLEGATE_ADMIN_TOKEN" 127.0.0.1:7201/presence/meter-7
name: idlegate-cluster

x-gateway: &gateway
  extends:
    file: ../compose.yaml
    service: gateway
  environment:
    IDLEGATE_ADMIN_TOKEN: ${IDLEGATE_ADMIN_TOKEN:?choose a token for the admin API}
  depends_on: [backend, redis]

services:
  gateway-1:
    <<: *gateway
    hostname: gateway-1
    volumes: [./server.yaml:/etc/idlegate/server.yaml:ro, state-1:/var/lib/idlegate]
    ports: !override [127.0.0.1:7100:7000, 127.0.0.1:7101:7001]

  gateway-2:
    <<: *gateway
    hostname: gateway-2
    volumes: [./server.yaml:/etc/idlegate/server.yaml:ro, state-2:/var/lib/idlegate]
    # gateway-1 builds the image.
    build: !reset null
    pull_policy: never
    ports: !override [127.0.0.1:7200:7000, 127.0.0.1:7201:7001]

  redis:
    image: redis:7
    # The gateways rebuild presence if Redis comes back empty.
    command: [redis-server, --save, ""]

  backend:
    # Echoes every line, and prints it: no heartbeat is among them.
    image: alpine/socat
    command: [-v, "TCP-LISTEN:9000,fork,reuseaddr", PIPE]

# Two gateways cannot share an event log.
volumes:
  state-1:
  state-2:
