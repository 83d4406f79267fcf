version: "2"
formatters:
  enable: [gofmt]
linters:
  default: none
  enable: [govet, staticcheck, errcheck, depguard, unused, wrapcheck, nolintlint]
  exclusions:
    rules:
      # The API still serves this kind.
      - {linters: [staticcheck], text: 'SA1019: (core)?v1\.Endpoint'}
      # A test's failure names its line.
      - {linters: [wrapcheck], path: '_test\.go$'}
  settings:
    nolintlint: {require-explanation: true, require-specific: true}
    # An error from a library or the system says what was being done. One from Berth's own packages already does.
    wrapcheck:
      ignore-package-globs: [berth/*]
      extra-ignore-sigs:
        - (context.Context).Err(
        - context.Cause(
        - cmp.Or[
        - errgroup.Group).Wait(
        - ErrorList).ToAggregate(
        - k8s.io/apimachinery/pkg/api/errors.
    depguard:
      # The longest prefix wins. A trailing $ allows a package without those below it.
      rules:
        both-programs:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/agent/**"]
          allow: [berth/internal/]
          deny: &layout
            - {pkg: berth/, desc: see the import table in docs/architecture.md}
            - {pkg: berth/internal/agent/, desc: the control plane must not link the agent's packages}
        controlplane:
          list-mode: lax
          files: ["${base-path}/controlplane/**", "${base-path}/cmd/controlplane/**"]
          allow: [berth/internal/, berth/controlplane]
          deny: *layout
        agent-parts:
          list-mode: lax
          files:
            - "${base-path}/internal/agent/**"
            - "!${base-path}/internal/agent/{app,settings,doctor,control,kubeletapi,podaccess}/**"
          allow: [berth/internal/]
          deny: &agent-layout
            - {pkg: berth/, desc: see the import table in docs/architecture.md}
        podconfig:
          list-mode: lax
          files: ["${base-path}/podconfig/**"]
          allow: [berth/internal/, berth/podconfig/]
          deny: *agent-layout
        runtime:
          list-mode: lax
          files: ["${base-path}/runtime/**", "!${base-path}/runtime/detect/**"]
          allow: [berth/internal/, berth/runtime$, berth/runtime/internal/, berth/runtime/containerd/internal/]
          deny: *agent-layout
        runtime-detect:
          list-mode: lax
          files: ["${base-path}/runtime/detect/**"]
          allow: [berth/internal/, berth/runtime]
          deny: *agent-layout
        status:
          list-mode: lax
          files: ["${base-path}/status/**"]
          allow: [berth/internal/, berth/runtime$, berth/status]
          deny: *agent-layout
        gc:
          list-mode: lax
          files: ["${base-path}/gc/**"]
          allow: [berth/internal/, berth/runtime$]
          deny: *agent-layout
        lifecycle:
          list-mode: lax
          files: ["${base-path}/lifecycle/**"]
          allow: [berth/internal/, berth/lifecycle/, berth/runtime$, berth/status$]
          deny: *agent-layout
        containerd-sdk:
          files: ["$all", "!${base-path}/runtime/containerd/**", "!${base-path}/cmd/apparmor/**", "!${base-path}/test/bench/**"]
          deny: [{pkg: github.com/containerd/containerd, desc: only runtime/containerd uses this SDK}]
        docker-sdk:
          files: ["$all", "!${base-path}/runtime/docker/**"]
          deny: [{pkg: github.com/docker/docker/, desc: only runtime/docker uses this SDK}]
        one-firewall-layer:
          files: ["$all", "!${base-path}/internal/agent/network/firewall/**"]
          deny: [{pkg: github.com/google/nftables, desc: state the rules with package firewall}]
        light-agent:
          files: ["$all", "!${base-path}/controlplane/**", "!${base-path}/cmd/controlplane/**", "!${base-path}/test/**"]
          deny:
            - {pkg: k8s.io/apiserver, desc: it would add to the agent's memory}
            - {pkg: go.etcd.io, desc: it would add to the agent's memory}
            - {pkg: berth/controlplane, desc: it links both of those}
        small-helper:
          files: ["${base-path}/cmd/helper/**", "${base-path}/internal/helper/**"]
          deny:
            - {pkg: k8s.io/, desc: it would multiply the helper's memory}
            - {pkg: berth/internal/agent/, desc: those packages link Kubernetes' types}
        no-kubernetes:
          deny: [{pkg: k8s.io/kubernetes, desc: it is not a dependency}]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
