#!/usr/bin/env bash
# Puts nginx, redis-server and PostgreSQL, which the tests run in containers, Prometheus, Pebble, and the files of firewalld and ufw into a folder. Usage: servers.sh DIR
# Installing their packages would start them on this machine.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
declare -r bin=$1
mkdir -p "$bin"

# Debian's redis-server is a link to this program of redis-tools, which acts by its name.
cp "$(command -v redis-check-rdb)" "$bin/redis-server"

if command -v nginx >/dev/null; then
	cp "$(command -v nginx)" "$bin/nginx"
elif [[ ! -x $bin/nginx ]]; then
	download=$(mktemp -d)
	trap 'rm -rf "$download"' EXIT
	(cd "$download" && apt-get download -qq -o APT::Sandbox::User=root nginx && dpkg-deb -x nginx_*.deb .)
	cp "$download/usr/sbin/nginx" "$bin/nginx"
fi

for program in prometheus pebble; do
	[[ ! -x $bin/$program ]] || continue
	rm -rf "$bin/$program.new"
	mkdir "$bin/$program.new"
	(cd "$bin/$program.new" && apt-get download -qq -o APT::Sandbox::User=root "$program" && dpkg-deb -x "$program"_*.deb .)
	mv "$bin/$program.new/usr/bin/$program" "$bin/$program"
	rm -r "$bin/$program.new"
done

if [[ ! -d $bin/postgresql ]]; then
	rm -rf "$bin/postgresql.new"
	mkdir "$bin/postgresql.new"
	(
		cd "$bin/postgresql.new"
		version=$(apt-cache depends postgresql | sed -n 's/^ *Depends: postgresql-\([0-9]*\)$/\1/p')
		apt-get download -qq -o APT::Sandbox::User=root "postgresql-$version" "postgresql-client-$version"
		for package in *.deb; do dpkg-deb -x "$package" . && rm "$package"; done
	)
	mv "$bin/postgresql.new" "$bin/postgresql"
fi

if [[ ! -d $bin/firewalls ]]; then
	rm -rf "$bin/firewalls.new"
	mkdir "$bin/firewalls.new"
	(
		cd "$bin/firewalls.new"
		apt-get download -qq -o APT::Sandbox::User=root firewalld python3-firewall ufw
		for package in *.deb; do dpkg-deb -x "$package" . && rm "$package"; done
		(cd usr/share/polkit-1/actions && ln -sf org.fedoraproject.FirewallD1.server.policy.choice org.fedoraproject.FirewallD1.policy)
		# The tests lay only usr over the machine's.
		if [[ -d lib ]]; then cp -a lib usr/ && rm -r lib; fi
		# An installation does this too. Without it, each call of firewall-cmd compiles its modules again.
		/usr/bin/python3 -m compileall -q usr/lib/python3
	)
	mv "$bin/firewalls.new" "$bin/firewalls"
fi
