#!/usr/bin/env bash
# Find a Python that the pins support and hand over to scripts/launch.py.
#   setup.sh app [ARGUMENTS]   set up, then start the app
#   setup.sh tests             set up, with the test tools
# macOS runs this under bash 3.2.
set -eu

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd)
supported="Python 3.11 to 3.14"

# Exits with 3 if the version suits but the module named after it is missing.
# A pinned library refuses 3.14.1.
check='
import sys
if not (3, 11) <= sys.version_info < (3, 15) or sys.version_info[:3] == (3, 14, 1):
    sys.exit(1)
import importlib.util
print("%d.%d" % sys.version_info[:2])
sys.exit(0 if importlib.util.find_spec(sys.argv[1]) else 3)'

python=""
lacks_venv=""

consider() {
    local version status=0
    [ -z "$python" ] || return 0
    version=$("$1" -I -c "$check" "$2" 2>/dev/null </dev/null) || status=$?
    if [ "$status" = 0 ]; then
        python=$1
    elif [ "$status" = 3 ] && [ "$2" = ensurepip ]; then
        lacks_venv=${lacks_venv:-$version}
    fi
}

fail() {
    echo "$*" >&2
    exit 1
}

consider "$root/.venv/bin/python" pip
if [ -n "${INGLENOOK_PYTHON:-}" ]; then
    consider "$INGLENOOK_PYTHON" ensurepip
else
    for name in python3 python3.13 python3.12 python3.11 python3.14; do
        consider "$name" ensurepip
    done
fi

if [ -n "$python" ]; then
    # Not -m: the app must keep the user's working directory, which may hold another scripts/.
    launch='import sys; sys.path.insert(0, sys.argv[1]); from scripts.launch import main'
    exec "$python" -I -c "$launch; main(*sys.argv[2:])" "$root" "$@"
elif [ -n "$lacks_venv" ]; then
    fail "Python $lacks_venv is here, but without its venv module." \
        "Run 'sudo apt install python$lacks_venv-venv', then start again."
elif [ -n "${INGLENOOK_PYTHON:-}" ]; then
    fail "INGLENOOK_PYTHON is '$INGLENOOK_PYTHON', which is not a working $supported." \
        "Correct it or unset it, then start again."
else
    fail "Inglenook needs $supported, and found none on PATH. Install one (on a Mac:" \
        "'brew install python@3.13'), or name it in INGLENOOK_PYTHON, then start again."
fi
