#!/usr/bin/env bash
# Runs an agent on the example application until Ctrl-C, and then removes what it made. With CLUSTER set, the agent also joins a control plane.
# Run it as root, through make run.
# Usage: demo.sh BIN_DIR EXAMPLES_DIR
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

readonly bin=$1 examples=$2
readonly status=${STATUS_ADDR:-127.0.0.1:10255}
readonly api=${API_ADDR:-127.0.0.1:6443}
readonly images=(localhost/berth-example-web:1 localhost/berth-example-redis:1)
# A folder and a node name of its own keep the demo away from a real agent's pods.
readonly home=/var/lib/berth-demo
declare runtime=${RUNTIME:-} socket=/run/containerd/containerd.sock
declare -i agent_pid=0 containerd_pid=0 plane_pid=0
declare -a flags=()

containerd_answers() { [[ -S $socket ]] && ctr --address "$socket" --connect-timeout 1s version >/dev/null 2>&1; }
docker_answers() { docker --host unix:///run/docker.sock version >/dev/null 2>&1; }
fetch() { curl --silent --fail --noproxy '*' --max-time 2 "$1"; }

# await WHAT PID COMMAND... retries the command for a minute, or until the process has ended.
await() {
	local -r what=$1 pid=$2
	local -ri deadline=$((SECONDS + 60))
	until "${@:3}"; do
		if ((SECONDS > deadline)) || ! kill -0 "$pid" 2>/dev/null; then
			echo "Gave up waiting for $what." >&2
			return 1
		fi
		sleep 0.1
	done
}

start_containerd() {
	echo "No container runtime is running, so containerd runs for as long as the demo does."
	socket=$home/containerd.sock
	printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' >"$home/containerd.toml"
	# In a session of its own, it outlives Ctrl-C and can still stop the pods.
	setsid containerd --config "$home/containerd.toml" --root "$home/containerd" --state /run/berth-demo --address "$socket" \
		>"$home/containerd.log" 2>&1 9>&- &
	containerd_pid=$!
	await containerd "$containerd_pid" containerd_answers || { cat "$home/containerd.log" >&2 && return 1; }
}

choose_runtime() {
	if [[ $runtime != docker ]] && containerd_answers; then
		runtime=containerd
	elif [[ $runtime != containerd ]] && docker_answers; then
		runtime=docker socket=/run/docker.sock
	elif [[ $runtime == docker ]]; then
		echo "Docker is not running. Start it, or leave RUNTIME unset." >&2
		return 1
	else
		runtime=containerd
		start_containerd
	fi
}

stop() { (($1 == 0)) || { kill "$1" 2>/dev/null && wait "$1"; } || true; }

clean_up() {
	trap '' INT TERM HUP
	stop "$agent_pid"
	if ((${#flags[@]} > 0)); then
		echo "Stopping the pods."
		# A second Ctrl-C must not leave them half removed.
		setsid --wait "$bin/berth-agent" reset "${flags[@]}" >/dev/null
		# A reset leaves Docker's images, as they are everybody's.
		[[ $runtime != docker ]] || docker --host "unix://$socket" rmi "${images[@]}" >/dev/null || true
	fi
	stop "$plane_pid"
	stop "$containerd_pid"
	rm -rf --one-file-system "$home" /run/berth-demo
	echo "Cleaned up."
}

plane_answers() { join_command=$("$bin/berth-controlplane" token create --config= --ttl 1m --data-dir "$home/controlplane" 2>/dev/null); }

start_control_plane() {
	local join_command
	local -a join
	"$bin/berth-controlplane" --config= --data-dir "$home/controlplane" --listen "$api" 9>&- &
	plane_pid=$!
	await "the control plane (if $api is taken, set API_ADDR)" "$plane_pid" plane_answers
	read -ra join <<<"$join_command"
	"$bin/berth-agent" "${join[@]:1}" --config= --root-dir "$home/agent" --hostname-override berth-demo >/dev/null
	# This copy is for the user who has called sudo, and for nobody else.
	install -m 600 -o "${SUDO_UID:-0}" "$home/controlplane/admin.kubeconfig" "$home/kubeconfig"
}

exec 9>/run/berth-demo.lock
flock --nonblock 9 || { echo "The demo is already running." >&2 && exit 1; }
mkdir -p "$home"
trap clean_up EXIT
trap 'exit 0' INT TERM HUP

choose_runtime
read -ra flags <<<"${AGENT_FLAGS:-}"
# The example should run on a nearly full disk too.
flags+=(--config= --runtime "$runtime" --container-runtime-endpoint "$socket" --root-dir "$home/agent" --hostname-override berth-demo --eviction-hard=)
flags+=(--volumes-dir "$home/volumes")
"$(dirname "$0")/example-images.sh" "$bin" "$home/agent/images"
[[ -z ${CLUSTER:-} ]] || start_control_plane
"$bin/berth-agent" "${flags[@]}" --pod-manifest-path "$examples/visits" --status-addr "$status" 9>&- &
agent_pid=$!
await "the agent (if $status is taken, set STATUS_ADDR)" "$agent_pid" fetch "http://$status/healthz" >/dev/null
# The Ingress would wait for ever on a machine whose own web server has its ports.
for object in deploy/web svc/web; do "$bin/berth-agent" wait "$object" --config= --root-dir "$home/agent" --timeout 2m >/dev/null; done

cat <<TEXT

  The application, on $runtime:  http://localhost:30080/
  The status page:  http://$status/
  The commands:  sudo $bin/berth-agent get --root-dir $home/agent
TEXT
[[ -z ${CLUSTER:-} ]] || echo "  The cluster:  kubectl --kubeconfig $home/kubeconfig get nodes,pods"
cat <<TEXT

  Edit or add manifests in $examples/visits/. Ctrl-C stops the pods and cleans up, the data too.

TEXT
wait "$agent_pid"
