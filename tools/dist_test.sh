#!/usr/bin/env bash
# Several nodes: set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -eu
[ $# -ge 3 ] || { echo "usage: $0 CONFIG CHECKPOINT PROCESSES [test.py options]" >&2; exit 2; }
source "$(dirname "$0")/environment.sh"
torchrun "$3" "$ROOT/tools/test.py" "$1" "$2" --launcher pytorch "${@:4}"
