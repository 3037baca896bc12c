openapi: 3.1.0
info:
  title: idlegate admin API
  version: "1"
  description: >
    Shows and steers the sessions of one gateway. Any route may also answer 401 (token),
    403 (address, Host, Origin or the send token), 413 (size) or 503 (no answer in time) with an
    Error. `admin.send_token` allows only the three routes that end in `/send`.
servers:
  - url: http://127.0.0.1:7001
security:
  - token: []
  - {}

paths:
  /healthz:
    get:
      operationId: showLiveness
      summary: Succeeds once every worker has taken a turn
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /readyz:
    get:
      operationId: showReadiness
      summary: Succeeds unless the gateway is draining or full
      description: HEAD and OPTIONS answer the same, here and at `/healthz`.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      operationId: showMetrics
      summary: Metrics in Prometheus's text format
      responses:
        "200":
          description: Every name starts with `idlegate_`.
          content:
            text/plain: {schema: {type: string}}

  /sessions:
    get:
      operationId: listSessions
      summary: A page of open sessions, oldest first
      parameters:
        - {name: listener, in: query, description: LISTENER or LISTENER/ROUTE, schema: {type: string}}
        - {name: identity, in: query, description: With its namespace, schema: {type: string}}
        - {name: address, in: query, description: IP or IP:PORT, schema: {type: string}}
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: The sessions that match every filter.
          content:
            application/json:
              schema:
                type: object
                required: [sessions, next]
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  next: {$ref: "#/components/schemas/Next"}
        "400": {$ref: "#/components/responses/BadRequest"}
  /sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/Id"
    get:
      operationId: showSession
      summary: One session
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
    patch:
      operationId: overrideSession
      summary: Set timeouts for this session alone, counted from its last activity
      requestBody:
        required: true
        content:
          application/json:
            example: {timeouts: {idle: 5m}}
            schema:
              type: object
              required: [timeouts]
              additionalProperties: false
              properties:
                timeouts: {$ref: "#/components/schemas/Timeouts"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
    delete:
      operationId: kickSession
      summary: Close a session as `kicked`
      parameters:
        - name: after
          in: query
          description: Close it this much later.
          schema: {$ref: "#/components/schemas/Duration"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
  /sessions/{id}/touch:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: touchSession
      summary: Restart a session's idle clocks
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
  /sessions/{id}/send:
    parameters:
      - $ref: "#/components/parameters/Id"
    post:
      operationId: sendToSession
      summary: Send the client one message
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Refused"}
        "429": {$ref: "#/components/responses/Busy"}

  /presence:
    get:
      operationId: listPresence
      summary: A page of the identities that are online, in byte order
      parameters:
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: Follow the events from the first page's position to stay up to date.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Position"
                required: [identities, next]
                properties:
                  identities: {type: array, items: {$ref: "#/components/schemas/Presence"}}
                  next: {$ref: "#/components/schemas/Next"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /presence/{identity}:
    parameters:
      - $ref: "#/components/parameters/Identity"
    get:
      operationId: showIdentity
      summary: One identity
      responses:
        "200":
          description: It is online.
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Presence"
                  - $ref: "#/components/schemas/Position"
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: kickIdentity
      summary: Close every session of an identity as `kicked`
      responses:
        "200": {$ref: "#/components/responses/Reached"}
        "404": {$ref: "#/components/responses/NotFound"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /presence/{identity}/send:
    parameters:
      - $ref: "#/components/parameters/Identity"
    post:
      operationId: sendToIdentity
      summary: Send one message to every session of an identity
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses:
        "200": {$ref: "#/components/responses/Reached"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Refused"}
        "429": {$ref: "#/components/responses/Busy"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /send:
    post:
      operationId: sendToMany
      summary: Send messages to many sessions, with Redis on every node
      description: >-
        The messages of an array reach each client in order. At most 1,000 messages and 10,000
        identities in 1 MiB.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - {$ref: "#/components/schemas/Message"}
                - {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Message"}}
      responses:
        "200":
          description: What became of the message, or of each. Also when it reached nobody.
          content:
            application/json:
              schema:
                oneOf:
                  - {$ref: "#/components/schemas/Reach"}
                  - {type: array, items: {$ref: "#/components/schemas/Reach"}}
        "400": {$ref: "#/components/responses/BadRequest"}
  /events:
    get:
      operationId: streamEvents
      summary: The events, as server-sent events
      parameters:
        - name: Last-Event-ID
          in: header
          description: First replay what followed this event.
          schema: {$ref: "#/components/schemas/EventId"}
        - name: after
          in: query
          description: The same, where a header cannot be set. The header wins.
          schema: {$ref: "#/components/schemas/EventId"}
      responses:
        "200":
          description: Each event has an `id`, and one JSON object as its `data`.
          content:
            text/event-stream: {schema: {type: string}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "429": {$ref: "#/components/responses/Busy"}
  /events/undelivered:
    get:
      operationId: listUndelivered
      summary: The events that were set aside because the webhook kept refusing them
      responses:
        "200":
          description: One JSON object a line, oldest first.
          content:
            application/x-ndjson: {schema: {type: string}}
        "429": {$ref: "#/components/responses/Busy"}

  /reload:
    post:
      operationId: reload
      summary: Read the configuration file again
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "422":
          description: Nothing changed.
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
                required: [faults]
                properties:
                  faults: {type: array, items: {type: string}}
  /upstreams:
    get:
      operationId: listUpstreams
      summary: Each address of each listener's upstreams, with its state
      responses:
        "200":
          description: A removed upstream is listed until its last session has gone.
          content:
            application/json:
              schema:
                type: object
                required: [upstreams]
                properties:
                  upstreams: {type: array, items: {$ref: "#/components/schemas/Upstream"}}

  /upstreams/{address}/drain:
    parameters: [{$ref: "#/components/parameters/Address"}]
    post:
      operationId: drainUpstream
      summary: Give an upstream no new sessions, and move or close its own evenly
      requestBody: {$ref: "#/components/requestBodies/Drain"}
      responses:
        "200": {$ref: "#/components/responses/Closing"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}

  /upstreams/{address}/resume:
    parameters: [{$ref: "#/components/parameters/Address"}]
    post:
      operationId: resumeUpstream
      summary: Put a drained upstream back in service, with the sessions that it still has
      responses:
        "200": {$ref: "#/components/responses/Reached"}
        "404": {$ref: "#/components/responses/NotFound"}

  /drain:
    post:
      operationId: drain
      summary: Fail readiness, stop accepting, and close every session evenly as `shutdown`
      requestBody: {$ref: "#/components/requestBodies/Drain"}
      responses:
        "200": {$ref: "#/components/responses/Closing"}
        "400": {$ref: "#/components/responses/BadRequest"}
  /shed:
    post:
      operationId: shed
      summary: Close a share of the sessions evenly as `shed`
      requestBody:
        required: true
        content:
          application/json:
            example: {percent: 20, over: 1m}
            schema:
              type: object
              required: [percent]
              additionalProperties: false
              properties:
                percent: {type: number, exclusiveMinimum: 0, maximum: 100}
                over: {$ref: "#/components/schemas/Duration", default: 5s}
      responses:
        "200": {$ref: "#/components/responses/Closing"}
        "400": {$ref: "#/components/responses/BadRequest"}

  /:
    get:
      operationId: showPage
      summary: The status page
      description: OPTIONS, and a caller who may not have the page, get the answer of `/readyz`.
      security: []
      responses:
        "200":
          description: It holds no data, and asks for the token if one is needed.
          content:
            text/html: {schema: {type: string}}
        "503":
          description: The same page, while the gateway is not ready.
          content:
            text/html: {schema: {type: string}}
  /static/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string}}
    get:
      operationId: showPageFile
      summary: A file of the status page
      security: []
      responses:
        "200":
          description: A script, style sheet or image.
          content:
            text/javascript: {schema: {type: string}}
            text/css: {schema: {type: string}}
            image/svg+xml: {schema: {type: string}}
        "404": {$ref: "#/components/responses/NotFound"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: The `admin.token` setting.}

  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}, example: 6f1c9a2e-1b}
    Identity: {name: identity, in: path, required: true, schema: {type: string}, example: meter-7}
    Address:
      name: address
      in: path
      required: true
      description: An upstream as it is configured, or one of its addresses.
      schema: {type: string}
      example: "app-1:3000"
    Limit:
      name: limit
      in: query
      description: A page holds at most this many, and never more than 1,000.
      schema: {type: integer, minimum: 1, default: 100}
    Cursor: {name: after, in: query, description: The last page's `next`, schema: {type: string}}

  requestBodies:
    Drain:
      content:
        application/json:
          example: {over: 2m}
          schema:
            type: object
            additionalProperties: false
            properties:
              over:
                $ref: "#/components/schemas/Duration"
                description: By default the `drain` setting.
    Message:
      description: Up to 1 MiB, without a delimiter or header. The gateway frames it.
      required: true
      content:
        "*/*": {}

  responses:
    Status:
      description: All is well.
      content:
        application/json:
          schema:
            type: object
            required: [status]
            properties:
              status: {enum: [ok, ready, reloaded]}
    Session:
      description: The session.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Session"}}
    Reached:
      description: How many sessions took the command.
      content:
        application/json:
          schema:
            type: object
            required: [sessions]
            properties:
              sessions: {type: integer}
    Closing:
      description: This many sessions will close, within this time.
      content:
        application/json:
          schema:
            type: object
            required: [sessions, over]
            properties:
              sessions: {type: integer}
              over: {$ref: "#/components/schemas/Duration"}
    BadRequest:
      description: A parameter or the body is wrong.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    NotFound:
      description: It has gone, or never was.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    Refused:
      description: The session's protocol or state does not allow it.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    Busy:
      description: A queue or a limit is full. Nothing was done; try again later.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}
    Unavailable:
      description: The gateway is draining or full, or a worker, Redis or another node does not answer.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Error"}}

  schemas:
    Message:
      type: object
      additionalProperties: false
      required: [to]
      oneOf: [{required: [text]}, {required: [base64]}]
      properties:
        to:
          type: object
          additionalProperties: false
          minProperties: 1
          maxProperties: 1
          properties:
            identities: {type: array, maxItems: 10000, items: {type: string, minLength: 1}}
            prefix: {type: string, minLength: 1, description: Of the identity.}
            listener: {type: string, minLength: 1, description: LISTENER or LISTENER/ROUTE.}
        text: {type: string}
        base64: {type: string, contentEncoding: base64}
    Reach:
      type: object
      additionalProperties: false
      required: [sessions, behind, refused, cause, unreached]
      properties:
        sessions: {type: integer, description: It is queued for so many.}
        behind: {type: integer, description: So many were too far behind to take it.}
        refused: {type: integer, description: So many cannot be sent it.}
        cause: {type: [string, "null"], description: Of one of the refusals.}
        unreached:
          description: Where sessions may have been left out of the counts.
          type: array
          items:
            type: object
            required: [node, cause]
            properties:
              node: {type: [string, "null"]}
              cause: {type: string}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause.}
    Duration: {type: string, examples: [500ms, 30s, 1h30m]}
    EventId: {type: string, pattern: "^([^:]*:)?[0-9]+$", description: BOOT:SEQ or SEQ}
    Next: {type: [string, "null"], description: Pass it as `after` for the next page.}
    Timeouts:
      type: object
      description: A value may also be `off`.
      propertyNames:
        enum: [heartbeat, idle, client_idle, lifetime, upstream, write, half_close, linger]
      additionalProperties: {$ref: "#/components/schemas/Duration"}
    Upstream:
      type: object
      required: [listener, upstream, address, state, sessions, since, cause]
      properties:
        listener: {type: string}
        route: {type: string, description: Only on a listener with routes.}
        upstream: {type: string, description: As it is configured.}
        address: {type: string}
        state: {enum: [up, down, draining, removed]}
        sessions: {type: integer}
        since: {type: string, format: date-time}
        cause: {type: [string, "null"], description: "Why it does not work, whatever its state."}
    Session:
      type: object
      required:
        - id
        - listener
        - address
        - identity
        - upstream
        - held
        - age_ms
        - since_heard_ms
        - since_data_ms
        - bytes_in
        - bytes_out
        - round_trip_ms
        - deadline
        - overrides
      properties:
        id: {type: string}
        listener: {type: string}
        route: {type: string, description: Only on a listener with routes.}
        address: {type: string}
        identity: {type: [string, "null"]}
        upstream: {type: [string, "null"]}
        held: {type: boolean, description: It waits for another upstream.}
        age_ms: {type: integer}
        since_heard_ms: {type: integer, description: Since the client sent anything.}
        since_data_ms: {type: integer, description: Since data moved in either direction.}
        bytes_in: {type: integer}
        bytes_out: {type: integer}
        round_trip_ms: {type: [number, "null"], description: Of the last ping that was answered.}
        deadline:
          type: [object, "null"]
          description: When and why it closes if nothing happens.
          required: [in_ms, reason]
          properties:
            in_ms: {type: integer}
            reason: {type: string}
        overrides: {$ref: "#/components/schemas/Timeouts"}
    Presence:
      type: object
      required: [identity, since, sessions]
      properties:
        identity: {type: string}
        since: {type: string, format: date-time}
        sessions:
          type: array
          description: The newest 32 on each node. Empty during `offline_grace`.
          items:
            type: object
            required: [id, node]
            properties:
              id: {type: string}
              node: {type: string}
    Position:
      type: object
      description: The last event that the answer reflects.
      required: [boot, seq]
      properties:
        boot: {type: string}
        seq: {type: integer}
        stream_id: {type: string, description: With Redis; the same in the shared stream.}
