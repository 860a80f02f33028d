#!/usr/bin/env bash
# Reads GPUS, GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS, as MMSeg's script does.
set -eu
[ $# -ge 3 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG [train.py options]" >&2; exit 2; }
source "$(dirname "$0")/environment.sh"
GPUS_PER_NODE="${GPUS_PER_NODE:-4}"
# shellcheck disable=SC2086  # SRUN_ARGS is a list of words
exec srun -p "$1" --job-name="$2" --gres="gpu:$GPUS_PER_NODE" --ntasks="${GPUS:-4}" \
    --ntasks-per-node="$GPUS_PER_NODE" --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 \
    ${SRUN_ARGS:-} "$PYTHON" -u "$ROOT/tools/train.py" "$3" --launcher slurm "${@:4}"
