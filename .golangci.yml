version: "2"

run:
  allow-serial-runners: true
  build-tags: [extended]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    # Who may import whom. docs/architecture.md gives the reasons.
    depguard:
      rules:
        exchange:
          list-mode: lax
          files: ["**/proxy/internal/exchange/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/exchange
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: exchange imports no other part}
        listener:
          list-mode: lax
          files: ["**/proxy/internal/listener/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/listener
            - seawall.dev/seawall/proxy/internal/exchange
            - seawall.dev/seawall/proxy/internal/rawio
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: listener imports only exchange and rawio}
        transport:
          list-mode: lax
          files: ["**/proxy/internal/h2/**", "**/proxy/internal/rawio/**", "!$test"]
          deny:
            - {pkg: seawall.dev/seawall/, desc: h2 and rawio stand alone}
        apiserver:
          list-mode: lax
          files: ["**/proxy/internal/apiserver/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/apiserver
            - seawall.dev/seawall/proxy/internal/exchange
            - seawall.dev/seawall/proxy/internal/reload
            - seawall.dev/seawall/proxy/internal/h2
            - seawall.dev/seawall/proxy/internal/rawio
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: apiserver imports only exchange and helpers}
        queue:
          list-mode: lax
          files: ["**/proxy/internal/queue/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/queue
            - seawall.dev/seawall/proxy/internal/exchange
            - seawall.dev/seawall/proxy/internal/apiserver
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: queue imports only exchange and apiserver}
        mirror:
          list-mode: lax
          files: ["**/proxy/internal/mirror/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/mirror
            - seawall.dev/seawall/proxy/internal/exchange
            - seawall.dev/seawall/proxy/internal/apiserver
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: mirror imports only exchange and apiserver}
        replica:
          list-mode: lax
          files: ["**/proxy/internal/replica/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/replica
            - seawall.dev/seawall/proxy/internal/exchange
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: replica imports only exchange}
        helpers:
          list-mode: lax
          files: ["**/proxy/internal/chain/**", "**/proxy/internal/policyinput/**", "**/proxy/internal/reload/**", "!$test"]
          allow:
            - seawall.dev/seawall/proxy/internal/exchange
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/, desc: a helper imports only exchange}
        stage:
          list-mode: lax
          files: ["**/proxy/internal/stage/**", "!$test"]
          deny:
            - {pkg: seawall.dev/seawall/proxy/internal/stage, desc: a stage imports only the parts below it}
            - {pkg: seawall.dev/seawall/proxy/internal/admin, desc: a stage imports only the parts below it}
            - {pkg: seawall.dev/seawall/proxy/internal/chain, desc: a stage imports only the parts below it}
            - {pkg: seawall.dev/seawall/proto, desc: a stage imports only the parts below it}
        policy:
          list-mode: lax
          files: ["**/policy/*.go", "**/policy/store/**", "**/policy/service/**", "**/internal/policycheck/**", "!$test"]
          deny:
            - {pkg: seawall.dev/seawall/proxy, desc: imports run from cmd to proxy to policy}
            - {pkg: seawall.dev/seawall/cmd, desc: imports run from cmd to proxy to policy}
        cache:
          list-mode: lax
          files: ["**/cache/*.go", "!$test"]
          deny:
            - {pkg: seawall.dev/seawall/, desc: the cache stands alone}
    forbidigo:
      forbid:
        - pattern: ^exchange\.BreakGlass$
          msg: ask the gate, through the request's Enforce or Exempt
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Unchecked errors of Close, Flush and printing.
      - std-error-handling
    rules:
      # These give callers their level, or a table a row for each.
      - linters: [forbidigo]
        path: _test\.go$|identity/levels\.go$|listener/places\.go$

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
