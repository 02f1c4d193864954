#!/usr/bin/env bash
# Set Inglenook up on macOS if need be, and start it with these arguments.
exec "$BASH" "$(dirname -- "$0")/scripts/setup.sh" app "$@"
