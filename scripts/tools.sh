# shellcheck shell=bash
# Finds the programs that the tests need, and installs those that are missing. Source it, then call `need_*`.
#
# Programs on PATH win. Otherwise root installs system packages; other users get a copy in .tools/ where one
# can be had, and else the command to run.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$project/.tools
PATH=$PATH:/usr/sbin:$tools/bin:$tools/postgresql/bin:$tools/shellcheck/bin:$tools/sqlite/bin
PATH=$PATH:$tools/mongodb/bin:$tools/mongo-tools/bin:$tools/rabbitmq-server/bin:$tools/nginx/bin

have() { command -v "$1" >/dev/null; }
is_root() { [[ $(id -u) == 0 ]]; }
say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*" && exit 1; }

# Below the range that outgoing connections draw from, so that none of them takes the port first.
free_port() {
    local port
    while port=$((20000 + RANDOM % 10000)) && (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
    echo "$port"
}

# at_least MINIMUM VERSION
at_least() { printf '%s\n' "$1" "$2" | sort -C -V; }

# install_packages DEBIAN_PACKAGE…
install_packages() {
    have apt-get || fail "install $* with your package manager, then run this again"
    is_root || fail "missing $*. Run this, then try again: sudo apt-get install -y $*"
    say "Installing $*"
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# install_from_conda_forge PACKAGE[=VERSION]
install_from_conda_forge() {
    have micromamba || fail "missing $1. Put it on PATH, or install micromamba, and this gets it from conda-forge"
    say "Installing $1 into $tools"
    micromamba create --yes --quiet --prefix "$tools/${1/=/-}" --channel conda-forge "$1" >&2
}

# install_program CONDA_FORGE_PACKAGE [DEBIAN_PACKAGE, if it has another name]
install_program() {
    if have micromamba && ! { is_root && have apt-get; }; then
        install_from_conda_forge "$1"
    else
        install_packages "${2:-$1}"
    fi
}

need_wasm_target() {
    [[ -d $(rustc --print target-libdir --target wasm32-unknown-unknown) ]] && return
    have rustup || fail "install Rust's wasm32-unknown-unknown target the way you installed Rust"
    rustup target add wasm32-unknown-unknown
}

need_shellcheck() { have shellcheck || install_program shellcheck; }

need_sqlite() { have sqlite3 || install_program sqlite sqlite3; }

# conda-forge's comes first, since Debian's package also starts a server for the whole system.
need_nginx() {
    have openssl || install_packages openssl
    have nginx && return
    if have micromamba; then install_from_conda_forge nginx; else install_packages nginx-light; fi
}

# These two packages start no server for the whole system.
need_mariadb() { { have mariadbd && have mariadb; } || install_packages mariadb-server-core mariadb-client-core; }

# Sets `mysqld`. Debian has no MySQL, and its program of that name is MariaDB.
need_mysql() {
    mysqld=$(command -v mysqld) && [[ $("$mysqld" --version) != *MariaDB* ]] && return
    mysqld=$tools/mysql-server-8.4/bin/mysqld
    [[ -x $mysqld ]] || install_from_conda_forge mysql-server=8.4
}

# Debian packages neither of these.
need_mongodb() { have mongod || install_from_conda_forge mongodb; }
need_mongoexport() { have mongoexport || install_from_conda_forge mongo-tools; }

# conda-forge's comes first, since Debian's package also starts a broker for the whole system.
need_rabbitmq() {
    if ! have rabbitmq-server; then
        if have micromamba; then install_from_conda_forge rabbitmq-server; else install_packages rabbitmq-server; fi
    fi
    # What Debian puts on PATH is a wrapper that changes to the system broker's user.
    if [[ $(command -v rabbitmq-server) == */sbin/* && -d /usr/lib/rabbitmq/bin ]]; then
        PATH=/usr/lib/rabbitmq/bin:$PATH
    fi
}

# What the Kafka client's C library is built with.
need_kafka_build() {
    have c++ && pkg-config --exists openssl zlib 2>/dev/null && return
    install_packages g++ pkg-config libssl-dev zlib1g-dev
}

need_rails() {
    { have bundle && ruby -r rails/all -r minitest -r pg -r sqlite3 -r rbs -e '' 2>/dev/null; } ||
        install_packages ruby bundler ruby-rails ruby-minitest ruby-pg ruby-sqlite3
}

# Puts a virtual environment first on PATH, which has the Python client and all that its tests and benchmarks use.
need_python_packages() {
    local environment=$tools/python requirements=$project/clients/requirements.txt
    if [[ ! $environment/installed -nt $requirements ]]; then
        python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "this needs Python 3.11 or later"
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        say "Installing Python packages into $tools"
        python3 -m venv --clear "$environment"
        "$environment/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements" \
            --editable "$project/clients/python" >&2
        touch "$environment/installed"
    fi
    PATH=$environment/bin:$PATH
}

need_rubocop() { have rubocop || install_packages rubocop; }

need_npm_packages() { install_npm_packages "$project/end2end"; }
need_peer_packages() { install_npm_packages "$project/bench/peers"; }

install_npm_packages() {
    have npm || fail "this needs Node.js 20 or later, with npm"
    [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] ||
        (cd "$1" && npm ci --no-audit --no-fund >&2)
}

# Exports ENSUE_TEST_CHROMIUM, which the Playwright config reads.
need_chromium() {
    find_chromium && return
    if is_root && grep -qsx ID=debian /etc/os-release; then
        install_packages chromium
    else
        download_chromium || install_packages chromium
    fi
    find_chromium || fail "found no Chromium. Set ENSUE_TEST_CHROMIUM to its path"
}

find_chromium() {
    local name
    for name in "${ENSUE_TEST_CHROMIUM:-}" chromium chromium-browser google-chrome "$(downloaded_chromium)"; do
        if [[ -n $name ]] && "$name" --version &>/dev/null; then
            ENSUE_TEST_CHROMIUM=$(command -v "$name")
            export ENSUE_TEST_CHROMIUM
            return
        fi
        [[ -z $name || $name != "${ENSUE_TEST_CHROMIUM:-}" ]] || fail "ENSUE_TEST_CHROMIUM: cannot run $name"
    done
    return 1
}

in_playwright() { (cd "$project/end2end" && PLAYWRIGHT_BROWSERS_PATH=$tools/browsers "$@"); }
downloaded_chromium() { in_playwright node -p 'require("@playwright/test").chromium.executablePath()'; }
download_chromium() { in_playwright npx playwright install --no-shell chromium && find_chromium; }

# With ENSUE_TEST_POSTGRES_VERSION set, it is conda-forge's build of that version.
need_postgres() {
    if [[ -n ${ENSUE_TEST_POSTGRES_VERSION:-} ]]; then
        local bin=$tools/postgresql-$ENSUE_TEST_POSTGRES_VERSION/bin
        [[ -x $bin/initdb ]] || install_from_conda_forge "postgresql=$ENSUE_TEST_POSTGRES_VERSION"
        PATH=$bin:$PATH
    fi
    find_postgres && return
    install_program postgresql
    find_postgres || fail "found no PostgreSQL 14 or later. Put the folder with its initdb on PATH"
}

# Debian keeps the server's programs off PATH.
find_postgres() {
    local initdb
    for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb "$tools/postgresql/bin/initdb"; do
        if [[ -x $initdb ]] && at_least 14 "$("$initdb" --version | cut -d ' ' -f 3)"; then
            have initdb && [[ $(command -v initdb) == "$initdb" ]] || PATH=$(dirname "$initdb"):$PATH
            return
        fi
    done
    return 1
}

# sqlx names its prepared statements, and older versions lose them between transactions.
oldest_pgbouncer=1.21

need_pgbouncer() {
    find_pgbouncer && return
    have apt-get || fail "install PgBouncer $oldest_pgbouncer or later, then run this again"
    if is_root; then apt-get update -qq >&2; fi
    local packaged
    packaged=$(LC_ALL=C apt-cache policy pgbouncer | awk '/Candidate: [0-9]/ { print $2 }')
    if at_least "$oldest_pgbouncer" "${packaged:-$oldest_pgbouncer}"; then
        install_packages pgbouncer
    else
        build_pgbouncer
    fi
    find_pgbouncer || fail "found no PgBouncer $oldest_pgbouncer or later"
}

find_pgbouncer() {
    local found
    for found in "$(command -v pgbouncer)" "$tools/bin/pgbouncer"; do
        if [[ -x $found ]] && at_least "$oldest_pgbouncer" "$("$found" --version | awk 'NR == 1 { print $2 }')"; then
            [[ $(command -v pgbouncer) == "$found" ]] || PATH=$(dirname "$found"):$PATH
            return
        fi
    done
    return 1
}

# Debian 12's package is too old, so this builds Debian 13's source. The system's apt state is left alone.
build_pgbouncer() {
    local mirror build=$tools/pgbouncer-build
    # shellcheck disable=SC2016 # apt expands the field.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || fail "install PgBouncer $oldest_pgbouncer or later, then run this again"
    pkg-config --exists libevent 2>/dev/null || install_packages libevent-dev pkg-config

    say "Building PgBouncer into $tools"
    rm -rf "$build"
    mkdir -p "$build/lists/partial" "$tools/bin"
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$build/sources"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$build/sources" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$build/lists" -o "Dir::Cache=$build")
    (
        cd "$build" && "${apt[@]}" update && "${apt[@]}" source --download-only pgbouncer &&
            tar -xf pgbouncer_*.orig.tar.* --strip-components 1 &&
            ./configure --without-openssl --without-cares && make pgbouncer && cp pgbouncer "$tools/bin/"
    ) >"$build/log" 2>&1 || fail "could not build PgBouncer; see $build/log"
    rm -rf "$build"
}
