#!/usr/bin/env bash
# From the top of the repository:
#
#   sbatch deploy/jobs/train.sbatch data.zarr --server storage-1:7411,storage-2:7411
#
# Without --server the dataset is a path on a shared file system, and each node's ranks share a
# private daemon. The checkpoint holds the loader's state, so a job with other nodes can go on.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
set -euo pipefail

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
# shellcheck disable=SC2016 # each node expands its own number
srun --kill-on-bad-exit bash -c 'exec deploy/jobs/torchrun "$SLURM_NODEID" "$@"' - \
  "$SLURM_JOB_NUM_NODES" "$first:$((20000 + SLURM_JOB_ID % 10000))" \
  examples/train_ddp.py --checkpoint run.pt "$@"
