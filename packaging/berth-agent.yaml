# nfpm's recipe. package.sh runs it in a folder where tree/ holds the files.
name: berth-agent
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The Berth authors
license: Apache-2.0
description: |
  Runs Kubernetes pods on containerd or Docker
  The agent reads pod manifests from a directory, a URL or an API server.
overrides:
  deb:
    # Any of these will do, so that apt never replaces the runtime that a machine has.
    depends:
      - containerd | containerd.io | moby-containerd | docker.io | docker-ce
      - containernetworking-plugins | kubernetes-cni
      - iptables
    recommends: [ca-certificates]
    suggests: [nfs-common]
  rpm:
    depends:
      - (containerd or containerd.io or moby-engine or docker)
      - (containernetworking-plugins or kubernetes-cni or cni-plugins)
      - (iptables-nft or iptables)
    recommends: [ca-certificates, tar]
    suggests: [nfs-utils]
scripts:
  postinstall: after-install.sh
  preremove: before-remove.sh
  postremove: after-remove.sh
contents:
  # Naming files, and no tree, keeps the rpm from claiming the system's folders.
  - {src: tree/usr/bin/*, dst: /usr/bin/}
  - {src: tree/usr/lib/systemd/system/*.service, dst: /usr/lib/systemd/system/}
  - {src: tree/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: tree/usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: tree/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: tree/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: tree/usr/share/doc/berth-agent, dst: /usr/share/doc/berth-agent, type: tree}
  - {dst: /etc/berth, type: dir, file_info: {mode: 0755}}
  - {src: tree/etc/berth/agent.yaml, dst: /etc/berth/agent.yaml, type: config|noreplace}
  - {src: tree/usr/lib/systemd/system/berth-.scope.d, dst: /usr/lib/systemd/system/berth-.scope.d, type: tree}
  - {dst: /etc/berth/manifests, type: dir, file_info: {mode: 0700}}
  - {dst: /var/lib/berth, type: dir, file_info: {mode: 0700}}
  - {dst: /var/lib/berth/images, type: dir, file_info: {mode: 0700}}
