#!/usr/bin/env bash
# Runs a cufault campaign as a Slurm array, and merges its shards in a dependent job.
#
#   SHARDS=8 submit.sh [SBATCH OPTION]... -- COMMAND [ARGUMENT]...
#   SHARDS=8 submit.sh --gpus=1 --time=30 -- mutate -- pytest tests
#
# The sbatch options go to the array. What both jobs need (an account, a partition) can be set in
# SBATCH_ACCOUNT and SBATCH_PARTITION. This waits for the merge, and exits with its status.
set -euo pipefail
here=$(dirname "$0")

options=()
while [[ $# -gt 0 && $1 != -- ]]; do
  options+=("$1")
  shift
done
if [[ $# -lt 2 ]]; then
  echo "usage: [SHARDS=N] $0 [SBATCH OPTION]... -- matrix|mutate|shake|sweep [ARGUMENT]..." >&2
  exit 2
fi
shift

array=$(sbatch --parsable --array="0-$((${SHARDS:-4} - 1))" "${options[@]}" "$here/shard.sbatch" "$@")
array=${array%%;*}
mkdir -p "cufault-$array"
echo "The reports will be in cufault-$array/, and the summary in merge.log there" >&2

# afterany, not afterok: a shard with a red verdict exits with 1, and must still be merged.
exec sbatch --wait --dependency="afterany:$array" --output="cufault-$array/merge.log" \
  "$here/merge.sbatch" "cufault-$array"
