#!/usr/bin/env bash
# Writes one layer of the suite's images to DIR/LAYER.tar. Usage: layers.sh LAYER DIR BIN UPSTREAM
# BIN holds the test programs, and UPSTREAM those of upstream/go.mod.
set -euo pipefail
umask 022
declare -r layer=$1 dir=$2 bin=$3 upstream=$4

# add PROGRAM... copies programs to /bin, with the libraries that they load.
add() {
	local program path library
	for program; do
		path=$(type -P "$program")
		install -D "$path" "bin/${program##*/}"
		for library in $(ldd "$path" | grep -o '/[^ ]*'); do
			install -D "$library" ".$library"
		done
	done
}

layer_base() {
	install -D "$(type -P busybox)" bin/busybox
	local applet
	for applet in $(busybox --list); do
		[[ $applet == busybox ]] || ln -s busybox "bin/$applet"
	done
	add bash printenv
	mkdir -p etc root usr/local/bin var/run
	# Debian's busybox shell drops variables with a - in their name, so the tests of those, which run sh, get bash.
	# /bin/sh stays, as a test expects its wording of an error.
	ln -s /bin/bash usr/local/bin/sh
	mkdir -m 1777 tmp
	ln -s ../bin usr/bin
	ln -s bin sbin
	printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
	printf '%s\n' root:x:0: nogroup:x:65534: >etc/group
	echo 'hosts: files dns' >etc/nsswitch.conf
	printf '%s\n' '#!/bin/sh' 'trap "exit 0" INT TERM' 'sleep infinity & wait' >pause
	chmod +x pause
}

layer_network_tools() {
	add curl dig getent nc.openbsd
	mv bin/nc.openbsd bin/nc
	# The busybox shell would prefer its own nc.
	ln -s bash bin/sh
}

layer_agnhost() {
	install "$upstream/agnhost" agnhost
	ln -s agnhost agnhost-2
	install -m 644 "$dir/localhost.crt" "$dir/localhost.key" .
	mkdir uploads etc
	printf '%s\n' root:x:0:0::/root:/bin/sh user-defined-in-image:x:1000:1000::/:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
	printf '%s\n' root:x:0: user-defined-in-image:x:1000: group-defined-in-image:x:50000:user-defined-in-image nogroup:x:65534: >etc/group
}

layer_nautilus() {
	echo '{"image": "nautilus.jpg"}' >data.json
}

# nginx stands in for httpd too. Tests move httpd's index page away to fail a probe.
layer_nginx() {
	add "$bin/nginx"
	mkdir -p etc/nginx usr/local/apache2/htdocs var/lib/nginx var/log/nginx
	echo 'It works!' >usr/local/apache2/htdocs/index.html
	cat >etc/nginx/nginx.conf <<-'EOF'
		daemon off;
		master_process off;
		pid /tmp/nginx.pid;
		error_log stderr notice;
		events {}
		http {
			access_log off;
			server {
				listen 80;
				root /usr/local/apache2/htdocs;
			}
		}
	EOF
}

layer_nonewprivs() {
	install -D -m 4755 "$upstream/nonewprivs" usr/local/bin/nnp
}

layer_etcd() {
	install -D "$bin/etcd" usr/local/bin/etcd
}

layer_sample_apiserver() {
	install "$upstream/sample-apiserver" sample-apiserver
}

mkdir "$dir/$layer"
cd "$dir/$layer"
"layer_$layer"
tar -cf "../$layer.tar" -- *
rm -r "${dir:?}/$layer"
