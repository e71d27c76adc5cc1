#!/usr/bin/env bash
# Four workers for four hours. Submit it with the team's Python environment active, after `targets trust`:
#     sbatch deploy/slurm/worker.sbatch ~/targets.env
#SBATCH --job-name=targets-worker
#SBATCH --array=1-4
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
# Five minutes before the limit, the worker is told to finish its tasks and end.
#SBATCH --signal=B:TERM@300
set -euo pipefail

set -a
# shellcheck source=/dev/null
source "${1:?give the file with the settings; see targets.env.example}"
set +a

umask 002
exec targets worker --processes "${SLURM_CPUS_PER_TASK:?submit this script with sbatch}"
