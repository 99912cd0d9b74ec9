#!/usr/bin/env bash
# One shard for each task of a Slurm job array. The arguments are those of gemmcheck:
#
#   job=$(sbatch --parsable --array=0-7 --gpus=1 array.sbatch check --backend cublas --suite nightly)
#   sbatch --dependency=afterany:$job --wrap "gemmcheck report results-$job --html report.html"
#
# The array counts from 0 in steps of 1. To run one shard again, set SHARDS to the original count.
#SBATCH --job-name=gemmcheck
#SBATCH --output=gemmcheck-%A-%a.log
set -euo pipefail
results=${RESULTS:-results-$SLURM_ARRAY_JOB_ID}
mkdir -p "$results"
exec "${GEMMCHECK:-gemmcheck}" "$@" --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}" \
  --json "$results/$SLURM_ARRAY_TASK_ID.jsonl"
