#!/usr/bin/env bash
#SBATCH --job-name=cufault-merge
#SBATCH --time=10
#
# Merges the shards in the folder given, and exits as the unsharded campaign would. It needs no GPU.
set -euo pipefail

exec cufault report "$1"/shard-*.json \
  --json "$1/report.json" --junit "$1/junit.xml" --html "$1/report.html"
