#!/usr/bin/env bash
# Several nodes: set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -eu
[ $# -ge 2 ] || { echo "usage: $0 CONFIG PROCESSES [train.py options]" >&2; exit 2; }
source "$(dirname "$0")/environment.sh"
torchrun "$2" "$ROOT/tools/train.py" "$1" --launcher pytorch "${@:3}"
