#!/bin/sh
# Usage: require.sh NAME...
# Makes sure that each named program is there: installs it with apt where that is possible, else says what is missing.
set -eu

present() {
    case $1 in
        java) java -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' ;;  # Kafka 4 needs Java 17.
        venv) "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null ;;
        alertmanager) command -v alertmanager || command -v prometheus-alertmanager ;;
        chromium) command -v chromium || command -v chromium-browser || command -v google-chrome ;;
        # Debian has it from release 13. With any of these installers, the tests fetch it from conda-forge.
        valkey-server) command -v valkey-server || command -v micromamba || command -v mamba || command -v conda ;;
        kvrocks) command -v kvrocks || command -v micromamba || command -v mamba || command -v conda ;;
        postgresql) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb 2>/dev/null ;;  # Debian keeps it off the PATH.
        *) command -v "$1" ;;
    esac >/dev/null
}

package() {
    case $1 in
        java) echo default-jre-headless ;;
        mvn) echo maven ;;
        venv) echo python3-venv ;;
        promtool) echo prometheus ;;
        alertmanager | amtool) echo prometheus-alertmanager ;;
        *) echo "$1" ;;
    esac
}

missing() {
    for name in "$@"; do present "$name" || package "$name"; done | sort -u | xargs
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

install_packages() {
    # Debian starts a server as it installs it, and again at each boot. The tests run their own copies on
    # loopback, so forbid the first with a policy (unless the machine has its own) and undo the second.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        trap 'exit 1' INT TERM
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
        as_root chmod +x $policy
    fi
    as_root apt-get update -qq || true  # One unreachable source need not stop the others.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" || true
    for name in "$@"; do
        case $name in redis-server | valkey-server | postgresql | prometheus*) as_root systemctl disable "$name" 2>/dev/null || true ;; esac
    done
}

# Debian has no package of it, and asking apt for one would keep the others from being installed.
case " $* " in *" kvrocks "*)
    present kvrocks || { echo "Please install micromamba, which then fetches Kvrocks, or put kvrocks on the PATH." >&2; exit 1; }
esac

packages=$(missing "$@")
if [ -n "$packages" ] && command -v apt-get >/dev/null && as_root true 2>/dev/null; then
    echo "Installing $packages" >&2
    # shellcheck disable=SC2086
    install_packages $packages >&2
    packages=$(missing "$@")
fi
if [ -n "$packages" ]; then
    echo "Please install these (Debian's names; Java must be 17 or later), then try again: $packages" >&2
    case $packages in *valkey*) echo "Where there is no valkey-server package, install micromamba instead." >&2 ;; esac
    exit 1
fi
