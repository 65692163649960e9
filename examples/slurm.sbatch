#!/usr/bin/env bash
# A run on several nodes that goes on when Slurm requeues it: at its time limit, after preemption, or when a node
# fails. The arguments are those of `hone train`, with --output_dir on storage that all nodes share.
#
#   hone prepare --config run.yaml                  # on a node that has the internet
#   sbatch examples/slurm.sbatch --config run.yaml
#
#SBATCH --job-name=hone
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@600
set -uo pipefail

export HF_HUB_OFFLINE=1

srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${HONE:-hone}" train --resume_from_checkpoint "$@"
status=$?

# The signal comes ten minutes before the time limit, and hone saves and exits.
if ((status == 128 + $(kill -l USR1))); then
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
