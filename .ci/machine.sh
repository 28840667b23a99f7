# Installs the servers and the versions of Node that the checks need, and puts them on PATH. The other scripts source it.

# The programs that the tests start. Nothing may be skipped for want of one.
missing=()
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
[[ -x /usr/sbin/pgbouncer ]] || missing+=(pgbouncer)
command -v redis-server >/dev/null || missing+=(redis-server)
[[ -x /usr/sbin/mariadbd ]] || missing+=(mariadb-server-core)
[[ -x /usr/lib/rabbitmq/bin/rabbitmq-server ]] || missing+=(rabbitmq-server)
[[ -x /usr/sbin/nats-server ]] || missing+=(nats-server)
[[ -x /usr/sbin/mosquitto ]] || missing+=(mosquitto)
command -v kcat >/dev/null || missing+=(kcat)
command -v openssl >/dev/null || missing+=(openssl)
command -v ps >/dev/null || missing+=(procps)
# better-sqlite3 12 is compiled as it is installed.
command -v g++ >/dev/null || missing+=(build-essential python3)
# MongoDB has no build for Arm on conda-forge, so there the one for x86 runs in an emulator.
if [[ $(uname -m) != x86_64 ]]; then
  command -v qemu-x86_64 >/dev/null || missing+=(qemu-user)
  [[ -d /usr/x86_64-linux-gnu/lib ]] || missing+=(libc6-amd64-cross)
  emulator='qemu-x86_64 -L /usr/x86_64-linux-gnu'
fi
command -v chromium >/dev/null || missing+=(chromium fonts-dejavu-core)
as_root=$([[ $EUID == 0 ]] || echo sudo)
$as_root apt-get update -qq
if ((${#missing[@]})); then
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
# Only unpacked, since installing the package would start a service.
(cd "$tools" && apt-get download -qq prometheus 2>/dev/null && dpkg -x prometheus_*.deb prometheus)
micromamba create -qy -p "$tools/mongodb" --platform linux-64 --override-channels -c conda-forge 'mongodb 8.*' >/dev/null
mkdir "$tools/bin"
printf '#!/bin/sh\nexec %s %s "$@"\n' "${emulator-}" "$tools/mongodb/bin/mongod" >"$tools/bin/mongod"
# The servers do not run as root, and must reach these.
chmod a+rx "$tools" "$tools/bin" "$tools/bin/mongod"
PATH="$tools/bin:/usr/lib/rabbitmq/bin:$PATH:$(printf '%s\n' /usr/lib/postgresql/*/bin | tail -1):$tools/prometheus/usr/bin:/usr/sbin"
export FORBID_SKIPS=1

# Debian's Node is too old. npm's `node` package serves only where conda-forge has no build, as on some Arm machines.
install_node() {
  micromamba create -qy -p "$tools/node-$1" --override-channels -c conda-forge "nodejs $1.*" &>/dev/null ||
    npm install --global --prefix "$tools/node-$1" --loglevel=error "node@$1"
}
for major in 20 24; do [[ $(node --version) == "v$major."* ]] || install_node "$major"; done
# The oldest that `engines` allows, and one from before Node's newer interfaces reached every line.
old_nodes=(20.19.0 21.7.3)
for version in "${old_nodes[@]}"; do install_node "$version"; done
on_node() {
  local -x PATH="$tools/node-$1/bin:$PATH"
  [[ $(node --version) == "v$1."* ]]
  "${@:2}"
}

npm ci --loglevel=error
