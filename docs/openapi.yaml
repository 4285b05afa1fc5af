openapi: 3.0.3
info:
  title: Weir admin API
  version: "1"
  description: |
    Any replica answers for its whole fleet. `operating.md` covers access and limits.

    Every POST takes a JSON object; an empty body counts as `{}`. Unknown fields and unknown query parameters are
    refused. Every error is `{"error": "..."}`. A GET needs the viewer role and a POST the operator role.
    Names, keys and ids in a path are percent-encoded as one segment, so `/` is `%2F`.
security:
  - token: []
  - {}
paths:
  /healthz:
    get:
      summary: Whether the process is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      summary: Whether it is connected to NATS, with its config applied
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}
  /metrics:
    get:
      summary: This replica's Prometheus metrics
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}

  /api/v1/whoami:
    get:
      summary: The caller's name and role
      description: 401 means that the caller must sign in; 403, that this listener serves no API until tokens are set.
      responses:
        "200":
          description: The caller
          content: {application/json: {schema: {$ref: "#/components/schemas/Identity"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/fleet:
    get:
      summary: Replicas, their versions, config revisions and last reload errors
      responses:
        "200":
          description: The fleet
          content: {application/json: {schema: {$ref: "#/components/schemas/Fleet"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/reload:
    post:
      summary: Reload the config file of the replica that is called
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200":
          description: The file is in force
          content: {application/json: {schema: {$ref: "#/components/schemas/Reloaded"}}}
        "422":
          description: The file was refused and nothing changed; `problems` lists its mistakes
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/groups:
    get:
      summary: Every group, trouble first and then by name
      responses:
        "200":
          description: The groups
          content: {application/json: {schema: {$ref: "#/components/schemas/Groups"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/groups/{name}:
    parameters: [{$ref: "#/components/parameters/Name"}]
    get:
      summary: One group, with its state on each replica and its history
      responses:
        "200": {$ref: "#/components/responses/Group"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/groups/{name}/pause:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      summary: Pause a group on every replica
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Group"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/groups/{name}/resume:
    parameters: [{$ref: "#/components/parameters/Name"}]
    post:
      summary: End a group's pause and its throttles
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Group"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/charts:
    get:
      summary: The last five minutes of throughput and failures
      description: A group that did nothing in that time is left out. The values change once every `step_seconds`.
      parameters: [{$ref: "#/components/parameters/Group"}]
      responses:
        "200":
          description: The charts
          content: {application/json: {schema: {$ref: "#/components/schemas/Charts"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/held-keys:
    get:
      summary: The `order_by` keys that wait for an operator, by group and then in stream order
      parameters:
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page of held keys
          content: {application/json: {schema: {$ref: "#/components/schemas/HeldKeys"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/held-keys/retry:
    post:
      summary: Run a held key's message again, with fresh attempts
      requestBody: {$ref: "#/components/requestBodies/Key"}
      responses:
        "200": {$ref: "#/components/responses/HeldKey"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/held-keys/skip:
    post:
      summary: Make a dead letter of a held key's message, so that the key goes on
      requestBody: {$ref: "#/components/requestBodies/Key"}
      responses:
        "200": {$ref: "#/components/responses/HeldKey"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/circuits:
    get:
      summary: Circuits; open ones first, then half-open, then failing, then the rest, each by key
      parameters:
        - {name: search, in: query, description: "Part of the key, in any letter case", schema: {type: string}}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/CircuitState"}}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page of circuits
          content: {application/json: {schema: {$ref: "#/components/schemas/Circuits"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/circuits/{key}:
    parameters: [{$ref: "#/components/parameters/Key"}]
    get:
      summary: One circuit, with the backlog that closing it would release
      responses:
        "200": {$ref: "#/components/responses/Circuit"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/circuits/{key}/probe:
    parameters: [{$ref: "#/components/parameters/Key"}]
    post:
      summary: Probe now
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Circuit"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/circuits/{key}/open:
    parameters: [{$ref: "#/components/parameters/Key"}]
    post:
      summary: Hold the circuit open until it is probed or closed
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Circuit"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/circuits/{key}/close:
    parameters: [{$ref: "#/components/parameters/Key"}]
    post:
      summary: Force the circuit closed; `reason` is required
      description: |
        Look at the circuit's `last_error` and `backlog` first. A growing queue is no reason to close a circuit.
        Verify that the dependency, credentials, DNS, schema or handler bug is fixed, or protection turns into a
        retry storm. A probe finds out safely.
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Circuit"}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/dead-letters:
    get:
      summary: Dead letters without their headers and payloads, newest first
      description: With `subject` or `error`, a page may be short or empty and still have a `next`.
      parameters:
        - {$ref: "#/components/parameters/IDs"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/Class"}
        - {$ref: "#/components/parameters/Pattern"}
        - {$ref: "#/components/parameters/Subject"}
        - {$ref: "#/components/parameters/ErrorText"}
        - {$ref: "#/components/parameters/Since"}
        - {$ref: "#/components/parameters/Until"}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page of dead letters
          content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetters"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/summary:
    get:
      summary: Counts of dead letters by group, class and error
      parameters:
        - {$ref: "#/components/parameters/IDs"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/Class"}
        - {$ref: "#/components/parameters/Pattern"}
        - {$ref: "#/components/parameters/Subject"}
        - {$ref: "#/components/parameters/ErrorText"}
        - {$ref: "#/components/parameters/Since"}
        - {$ref: "#/components/parameters/Until"}
      responses:
        "200":
          description: The counts
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/export:
    get:
      summary: Whole dead letters, oldest first
      description: |
        Each line is a `Letter`. If the export fails after it has begun, its last line is an `Error`, which has no
        `id`, and the transfer is broken off, so that it cannot pass for a whole one.
      parameters:
        - {$ref: "#/components/parameters/IDs"}
        - {$ref: "#/components/parameters/Group"}
        - {$ref: "#/components/parameters/Class"}
        - {$ref: "#/components/parameters/Pattern"}
        - {$ref: "#/components/parameters/Subject"}
        - {$ref: "#/components/parameters/ErrorText"}
        - {$ref: "#/components/parameters/Since"}
        - {$ref: "#/components/parameters/Until"}
      responses:
        "200":
          description: One JSON object a line
          content: {application/x-ndjson: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/replay:
    post:
      summary: Replay the letters that match, each to the group that it failed in
      description: With no ids and no filter, every letter is replayed. Follow the jobs at `/api/v1/replays/{id}`.
      requestBody: {$ref: "#/components/requestBodies/Bulk"}
      responses:
        "200": {$ref: "#/components/responses/Bulk"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/purge:
    post:
      summary: Delete the letters that match, for good
      description: With no ids and no filter, it is refused.
      requestBody: {$ref: "#/components/requestBodies/Bulk"}
      responses:
        "200": {$ref: "#/components/responses/Bulk"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      summary: One dead letter, with its headers and payload
      responses:
        "200":
          description: The letter
          content: {application/json: {schema: {$ref: "#/components/schemas/Letter"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/dead-letters/{id}/replay:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      summary: Replay one letter, with a new payload or new headers if they are given
      description: An edited letter takes the old one's place under a new id, which is the job's `filter.ids[0]`.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/EditRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/replays:
    get:
      summary: Unfinished replay jobs and each group's last 20 finished ones, newest first
      parameters: [{$ref: "#/components/parameters/Group"}]
      responses:
        "200":
          description: The jobs
          content: {application/json: {schema: {$ref: "#/components/schemas/Replays"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/replays/{id}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      summary: A replay job's progress
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/replays/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/ID"}]
    post:
      summary: Cancel a replay job; the letters that it has not reached stay
      requestBody: {$ref: "#/components/requestBodies/Reason"}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/purges:
    get:
      summary: The last 100 purges, newest first
      responses:
        "200":
          description: The purges
          content: {application/json: {schema: {$ref: "#/components/schemas/Purges"}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "One of `admin.tokens`. Not needed on a loopback listener that has none."}

  parameters:
    Name: {name: name, in: path, required: true, schema: {type: string}}
    ID: {name: id, in: path, required: true, schema: {type: string}}
    Key:
      name: key
      in: path
      required: true
      description: The breaker's name, then `:` and the message key if it has one
      schema: {type: string}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    Cursor: {name: cursor, in: query, description: "The last page's `next`", schema: {type: string}}
    Group: {name: group, in: query, schema: {type: string}}
    IDs: {name: id, in: query, description: May be repeated, schema: {type: array, maxItems: 1000, items: {type: string}}}
    Class: {name: class, in: query, description: Any class of the letter's last failure, schema: {type: string}}
    Pattern: {name: pattern, in: query, description: "A `value` from a summary's `errors`", schema: {type: string}}
    Subject: {name: subject, in: query, description: "May hold the wildcards `*` and `>`", schema: {type: string}}
    ErrorText: {name: error, in: query, description: "Part of the error, in any letter case", schema: {type: string}}
    Since: {name: since, in: query, description: Dead at or after, schema: {$ref: "#/components/schemas/Time"}}
    Until: {name: until, in: query, description: Dead before, schema: {$ref: "#/components/schemas/Time"}}

  requestBodies:
    Reason:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              reason: {$ref: "#/components/schemas/Reason"}
    Key:
      required: true
      content: {application/json: {schema: {$ref: "#/components/schemas/KeyRequest"}}}
    Bulk:
      content: {application/json: {schema: {$ref: "#/components/schemas/BulkRequest"}}}

  responses:
    Text:
      description: Plain text
      content: {text/plain: {schema: {type: string}}}
    Error:
      description: |
        400 a bad request; 401 no valid token; 403 too small a role, or a foreign Host or Origin; 404 no such thing or
        route; 405 wrong method; 408 the body came too slowly; 409 not possible in the present state; 413 too large;
        415 a browser's form; 422 a config file or a stored letter cannot be read; 429 too many requests at once;
        503 NATS or a replica is out of reach; 507 no room for an edited letter.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Group:
      description: The group as it is now
      content: {application/json: {schema: {$ref: "#/components/schemas/GroupDetail"}}}
    Circuit:
      description: The circuit as it is now
      content: {application/json: {schema: {$ref: "#/components/schemas/CircuitDetail"}}}
    HeldKey:
      description: The key as it was held
      content: {application/json: {schema: {$ref: "#/components/schemas/HeldKey"}}}
    Bulk:
      description: How many letters were covered, or would be
      content: {application/json: {schema: {$ref: "#/components/schemas/BulkResult"}}}
    Job:
      description: The replay job
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}

  schemas:
    Time: {type: string, format: date-time}
    Reason: {type: string, maxLength: 500, description: "Why, for the history"}
    Headers:
      type: object
      additionalProperties: {type: array, items: {type: string}}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
        problems:
          type: array
          items:
            type: object
            required: [message]
            properties:
              file: {type: string}
              line: {type: integer}
              path: {type: string}
              message: {type: string}
              remedy: {type: string}
    View:
      type: object
      required: [now]
      properties:
        now: {type: string, format: date-time, description: "The server's clock, to count down by"}
        partial: {type: string, description: "Present when NATS or a replica is out of reach: says what is missing"}
    Action:
      type: object
      required: [at, who, action, reason, state_before]
      properties:
        at: {$ref: "#/components/schemas/Time"}
        who: {type: string, description: "The token's name, or `local`"}
        action: {type: string, enum: [pause, resume, retry, skip, probe, open, close]}
        target: {type: string, description: The held key that was retried or skipped}
        reason: {type: string}
        state_before: {type: string}
    History: {type: array, description: Newest first, items: {$ref: "#/components/schemas/Action"}}

    Identity:
      type: object
      required: [name, role, tokens, fleet, replica, version]
      properties:
        name: {type: string, description: "The token's name, or `local`"}
        role: {type: string, enum: [viewer, operator]}
        tokens: {type: boolean, description: Whether a token is needed}
        fleet: {type: string}
        replica: {type: string}
        version: {type: string}
    Fleet:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - type: object
          required: [name, replica, revision, reload_error, replicas]
          properties:
            name: {type: string}
            replica: {type: string, description: The one that answered}
            revision: {type: string, description: Of the config that it runs}
            reload_error: {type: string, description: "Why its last reload failed; empty if it succeeded"}
            replicas: {type: array, items: {$ref: "#/components/schemas/Replica"}}
    Replica:
      type: object
      required: [replica, host, version, revision, reload_error, answering]
      properties:
        replica: {type: string}
        host: {type: string}
        version: {type: string}
        revision: {type: string}
        reload_error: {type: string}
        started_at: {$ref: "#/components/schemas/Time"}
        seen_at: {$ref: "#/components/schemas/Time"}
        answering: {type: boolean, description: "False when it did not answer just now; it may have died"}
    Reloaded:
      type: object
      required: [revision, changed]
      properties:
        revision: {type: string}
        changed: {type: array, items: {type: string}}

    GroupState:
      type: string
      enum: [running, idle, paused, circuit_open, throttled, rate_limited, ack_window_full, standby, waiting_for_stream, disconnected, error]
    Groups:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - type: object
          required: [groups]
          properties:
            groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
    Group:
      type: object
      required: [name, stream, state, reason, since, trouble, paused, backlog, ack_pending, oldest_pending_age_seconds, in_flight,
        held_keys, dead_letters, throughput, failures_per_second, rate_limit_wait_seconds, totals]
      properties:
        name: {type: string}
        stream: {type: string}
        state: {$ref: "#/components/schemas/GroupState"}
        reason: {type: string, description: The state in a sentence}
        since: {$ref: "#/components/schemas/Time"}
        trouble: {type: boolean, description: Something keeps messages from being handled}
        paused: {type: boolean, description: "By an operator, even if `state` names something worse"}
        circuit_breaker: {type: string, description: "Its breaker's name, which starts the keys of its circuits"}
        keyed_breaker: {type: boolean, description: "That breaker has `key_by`, and so a circuit for each key"}
        active_replica: {type: string, description: Of a group that runs on one replica at a time}
        backlog: {type: integer, description: Messages not yet settled}
        ack_pending: {type: integer, description: "Of those, the ones delivered at least once"}
        oldest_pending_age_seconds: {type: number, description: 0 when none is pending}
        in_flight: {type: integer, description: Messages in handlers}
        held_keys: {type: integer}
        dead_letters: {type: integer, nullable: true, description: Null when they cannot be counted}
        throughput: {type: number, description: "Messages handled a second, over the last 5 to 10 s"}
        failures_per_second: {type: number, description: "Failed calls, over the last 5 to 10 s"}
        rate_limit_wait_seconds: {type: number, description: "A message's mean wait for a permit, over the last 5 to 10 s"}
        totals:
          type: object
          description: Since each replica that is now running started
          required: [ack, retry, deferred, dead_letter, discard, failures]
          properties:
            ack: {type: integer}
            retry: {type: integer}
            deferred: {type: integer}
            dead_letter: {type: integer}
            discard: {type: integer}
            failures: {type: integer}
    GroupDetail:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - {$ref: "#/components/schemas/Group"}
        - type: object
          required: [replicas, history]
          properties:
            replicas:
              type: array
              items:
                type: object
                required: [replica, state, reason, in_flight]
                properties:
                  replica: {type: string}
                  state: {$ref: "#/components/schemas/GroupState"}
                  reason: {type: string}
                  in_flight: {type: integer}
            history: {$ref: "#/components/schemas/History"}
    Charts:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - type: object
          required: [end, step_seconds, points, groups]
          properties:
            end: {type: string, format: date-time, description: When the last step ended}
            step_seconds: {type: integer}
            points: {type: integer, description: The length of every series}
            groups:
              type: array
              items:
                type: object
                required: [name, throughput, failures]
                properties:
                  name: {type: string}
                  throughput: {type: array, description: "Messages handled a second, oldest first", items: {type: number}}
                  failures: {type: array, description: "Failed calls a second, oldest first", items: {type: number}}

    HeldKeys:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - type: object
          required: [total, held_keys]
          properties:
            total: {type: integer}
            held_keys: {type: array, items: {$ref: "#/components/schemas/HeldKey"}}
            next: {type: string, description: "The next page's `cursor`; absent on the last"}
    HeldKey:
      type: object
      required: [group, key, sequence, subject, class, error, attempts, waiting, since, replica]
      properties:
        group: {type: string}
        key: {type: string}
        sequence: {type: integer, description: Of the message that the key has stopped at}
        subject: {type: string}
        class: {type: string}
        error: {type: string}
        attempts: {type: integer}
        waiting: {type: integer, description: "Later messages of the key, as far as they have been fetched"}
        since: {$ref: "#/components/schemas/Time"}
        replica: {type: string}
    KeyRequest:
      type: object
      description: Give `key`, `sequence` or both. With `sequence`, a key that has since moved on is left alone.
      additionalProperties: false
      required: [group]
      properties:
        group: {type: string}
        key: {type: string}
        sequence: {type: integer, minimum: 0}
        reason: {$ref: "#/components/schemas/Reason"}

    CircuitState: {type: string, enum: [closed, open, half_open]}
    Circuits:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - type: object
          required: [total, counts, circuits]
          properties:
            total: {type: integer, description: That match}
            counts:
              type: object
              description: That match `search`, whatever `state` is
              required: [closed, open, half_open]
              properties:
                closed: {type: integer}
                open: {type: integer}
                half_open: {type: integer}
            circuits: {type: array, items: {$ref: "#/components/schemas/Circuit"}}
            next: {type: string, description: "The next page's `cursor`; absent on the last"}
    Circuit:
      type: object
      required: [key, breaker, scope, state, held_open, failure_count, last_failure_at, last_error, lone_message, probe,
        next_probe_at, timeline, history]
      properties:
        key: {type: string}
        breaker: {type: string}
        message_key: {type: string}
        scope: {type: string, enum: [fleet, process]}
        replica: {type: string, description: "With process scope, the replica where the circuit is worst, which is the one shown"}
        state: {$ref: "#/components/schemas/CircuitState"}
        held_open: {type: boolean, description: By an operator}
        since: {$ref: "#/components/schemas/Time"}
        failure_count: {type: integer}
        last_failure_at: {type: string, format: date-time, nullable: true}
        last_error: {type: string}
        last_message: {type: string, description: Names the message that failed last}
        lone_message: {type: boolean, description: "That message is all that has failed, so it may be the cause"}
        probe:
          type: object
          required: [status, passed, needed, running]
          properties:
            status:
              type: string
              enum: [none, scheduled, due, running, held]
              description: "`none`: closed. `scheduled`: for `next_probe_at`. `due`: waits for a message. `held`: none until an operator asks."
            passed: {type: integer}
            needed: {type: integer, description: Probes that must pass to close the circuit}
            running:
              type: array
              items:
                type: object
                required: [replica, message, since]
                properties:
                  replica: {type: string}
                  message: {type: string}
                  since: {$ref: "#/components/schemas/Time"}
        next_probe_at: {type: string, format: date-time, nullable: true}
        timeline:
          type: array
          description: The latest changes of state, oldest first
          items:
            type: object
            required: [at, state]
            properties:
              at: {$ref: "#/components/schemas/Time"}
              state: {$ref: "#/components/schemas/CircuitState"}
        history: {$ref: "#/components/schemas/History"}
    CircuitDetail:
      allOf:
        - {$ref: "#/components/schemas/View"}
        - {$ref: "#/components/schemas/Circuit"}
        - type: object
          required: [groups, backlog]
          properties:
            groups: {type: array, description: That use its breaker, items: {type: string}}
            backlog:
              type: integer
              description: Those groups' backlog. Closing releases all of it, or with a `message_key`, that key's share.
            replicas:
              type: array
              description: With process scope
              items:
                type: object
                required: [replica, state, failure_count]
                properties:
                  replica: {type: string}
                  state: {$ref: "#/components/schemas/CircuitState"}
                  failure_count: {type: integer}

    DeadLetters:
      type: object
      required: [total, exact, dead_letters]
      properties:
        total: {type: integer}
        exact: {type: boolean, description: "False when `total` is a lower bound; a dry run counts exactly"}
        dead_letters: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        next: {type: string, description: "The next page's `cursor`; absent on the last"}
    Entry:
      type: object
      required: [id, message_id, stream, subject, sequence, class, error, attempts, replays, size]
      properties:
        id: {type: string}
        message_id: {type: string}
        group: {type: string}
        stream: {type: string}
        subject: {type: string}
        sequence: {type: integer, description: In the source stream}
        class: {type: string}
        classes: {type: array, items: {type: string}}
        error: {type: string}
        key: {type: string}
        attempts: {type: integer}
        replays: {type: integer, description: How often it was replayed and failed again}
        edited: {type: boolean}
        size: {type: integer, description: "Of the payload, in bytes"}
        published_at: {$ref: "#/components/schemas/Time"}
        first_failure_at: {$ref: "#/components/schemas/Time"}
        dead_at: {$ref: "#/components/schemas/Time"}
        problem: {type: string, description: "Why the letter cannot be read, if so"}
    Letter:
      allOf:
        - {$ref: "#/components/schemas/Entry"}
        - type: object
          required: [headers, data]
          properties:
            headers: {$ref: "#/components/schemas/Headers"}
            data: {type: string, format: byte, description: "The payload, in base64"}
            subject_base64: {type: string, format: byte, description: Only when the subject is not UTF-8}
            key_base64: {type: string, format: byte, description: Only when the key is not UTF-8}
            headers_base64:
              type: array
              description: Pairs of name and value, only when some header is not UTF-8
              items: {type: array, items: {type: string, format: byte}}
    Tallies:
      type: array
      description: Largest first
      items:
        type: object
        required: [value, count]
        properties:
          value: {type: string}
          count: {type: integer}
    Summary:
      type: object
      description: "`errors` holds the 100 commonest error patterns, in which numbers and quoted text are masked."
      required: [total, exact, groups, classes, errors]
      properties:
        total: {type: integer}
        exact: {type: boolean}
        groups: {$ref: "#/components/schemas/Tallies"}
        classes: {$ref: "#/components/schemas/Tallies"}
        errors: {$ref: "#/components/schemas/Tallies"}
    Filter:
      type: object
      description: A letter must match every field that is given. They mean what the list's parameters do.
      properties:
        ids: {type: array, minItems: 1, maxItems: 1000, items: {type: string}}
        group: {type: string}
        class: {type: string}
        pattern: {type: string}
        subject: {type: string}
        error: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
    BulkRequest:
      allOf:
        - {$ref: "#/components/schemas/Filter"}
        - type: object
          properties:
            dry_run: {type: boolean, description: Only count}
            reason: {$ref: "#/components/schemas/Reason"}
    BulkResult:
      type: object
      required: [count, dry_run]
      properties:
        count: {type: integer}
        dry_run: {type: boolean}
        jobs: {type: array, description: "Of a replay, one for each group that had letters", items: {$ref: "#/components/schemas/Job"}}
    EditRequest:
      type: object
      additionalProperties: false
      properties:
        data: {type: string, format: byte, description: "The new payload, in base64"}
        headers: {$ref: "#/components/schemas/Headers"}
        reason: {$ref: "#/components/schemas/Reason"}
    Replays:
      type: object
      required: [replays]
      properties:
        replays: {type: array, items: {$ref: "#/components/schemas/Job"}}
    Job:
      type: object
      required: [id, group, filter, state, total, done, asked_at]
      properties:
        id: {type: string}
        group: {type: string}
        filter: {$ref: "#/components/schemas/Filter"}
        through: {type: integer, description: Letters stored after this sequence are not covered}
        who: {type: string}
        reason: {type: string}
        edit_of: {type: string, description: The id of the letter that was edited}
        state: {type: string, enum: [queued, running, done, cancelled]}
        total: {type: integer}
        done: {type: integer, description: "Counts letters that failed again too. It ends below `total` if some went by a purge or another job."}
        unreadable: {type: integer, description: Letters that were left in place because they cannot be read}
        reached: {type: integer, description: No later sequence has been handed to the group}
        asked_at: {$ref: "#/components/schemas/Time"}
        finished_at: {$ref: "#/components/schemas/Time"}
        cancelled_by: {type: string}
        cancel_reason: {type: string}
    Purges:
      type: object
      required: [purges]
      properties:
        purges:
          type: array
          items:
            type: object
            required: [id, at, filter, count]
            properties:
              id: {type: string}
              at: {$ref: "#/components/schemas/Time"}
              who: {type: string}
              reason: {type: string}
              filter: {$ref: "#/components/schemas/Filter"}
              count: {type: integer}
              finished: {type: boolean}
              error: {type: string}
