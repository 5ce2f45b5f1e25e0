#!/usr/bin/env bash
#SBATCH --job-name=cufault
#SBATCH --output=cufault-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#
# One shard. The arguments are cufault's: its command first. A job that was preempted and
# requeued goes on from the results that it had.
set -euo pipefail

report=cufault-$SLURM_ARRAY_JOB_ID/shard-$SLURM_ARRAY_TASK_ID.json
exec cufault "$1" --shard auto --resume --json "$report" --keep-timelines "${@:2}"
