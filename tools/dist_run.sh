#!/usr/bin/env bash
# Runs a script in PROCESSES processes on this machine: dist_run.sh PROCESSES SCRIPT [ARGUMENTS]
# On several machines, set NNODES, NODE_RANK, MASTER_ADDR and optionally PORT on each. Under srun, Slurm provides them.
set -euo pipefail
nodes=${NNODES:-${SLURM_STEP_NUM_NODES:-1}}
if ((nodes == 1)); then
    rendezvous=(--standalone --local-addr 127.0.0.1)
else
    master_address=${MASTER_ADDR:-$(scontrol show hostnames "${SLURM_STEP_NODELIST:?set MASTER_ADDR}" | sed -n 1p)}
    rank=${NODE_RANK:-${SLURM_NODEID:?set NODE_RANK}}
    rendezvous=(--nnodes "$nodes" --node-rank "$rank" --master-addr "$master_address" --master-port "${PORT:-29500}")
fi
exec "${PYTHON:-python}" -m torch.distributed.run "${rendezvous[@]}" --nproc-per-node "$@" --launcher pytorch
