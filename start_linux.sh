#!/usr/bin/env bash
# Set Inglenook up on Linux if need be, and start it with these arguments.
exec "$BASH" "$(dirname -- "$0")/scripts/setup.sh" app "$@"
