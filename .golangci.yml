version: "2"
formatters:
  enable: [gofmt]
linters:
  default: none
  enable: [govet, staticcheck, errcheck, depguard, unused]
  exclusions:
    rules:
      # The API still serves this kind.
      - {linters: [staticcheck], text: 'SA1019: v1\.Endpoint'}
  settings:
    depguard:
      # A trailing $ allows a package without those below it.
      rules:
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**"]
          allow: [berth/internal/]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        podconfig:
          list-mode: lax
          files: ["${base-path}/podconfig/**"]
          allow: [berth/internal/]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        runtime:
          list-mode: lax
          files: ["${base-path}/runtime/**"]
          allow: [berth/internal/, berth/runtime$, berth/runtime/internal/, berth/runtime/containerd/internal/]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        status-and-gc:
          list-mode: lax
          files: ["${base-path}/status/**", "${base-path}/gc/**"]
          allow: [berth/internal/, berth/runtime$]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        lifecycle:
          list-mode: lax
          files: ["${base-path}/lifecycle/**"]
          allow: [berth/internal/, berth/lifecycle/, berth/runtime$, berth/status$]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        controlplane:
          list-mode: lax
          files: ["${base-path}/controlplane/**"]
          allow: [berth/internal/, berth/controlplane/]
          deny: [{pkg: berth/, desc: see the import table in docs/architecture.md}]
        containerd-sdk:
          files: ["$all", "!${base-path}/runtime/containerd/**", "!${base-path}/test/bench/**"]
          deny: [{pkg: github.com/containerd/containerd, desc: only runtime/containerd uses this SDK}]
        docker-sdk:
          files: ["$all", "!${base-path}/runtime/docker/**"]
          deny: [{pkg: github.com/docker/docker/, desc: only runtime/docker uses this SDK}]
        light-agent:
          files: ["$all", "!${base-path}/controlplane/**", "!${base-path}/cmd/controlplane/**", "!${base-path}/test/**"]
          deny:
            - {pkg: k8s.io/apiserver, desc: it would add to the agent's memory}
            - {pkg: go.etcd.io, desc: it would add to the agent's memory}
            - {pkg: berth/controlplane, desc: it links both of those}
        no-kubernetes:
          deny: [{pkg: k8s.io/kubernetes, desc: it is not a dependency}]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
